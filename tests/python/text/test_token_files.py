import gzip
import os
import signal
import subprocess

import numpy as np
import pytest
from support import scripts
from support.source_checks import assert_is_a_full_source
from support.texts import megatron_index, sequences, write_tokens

import einkorn as ek
from einkorn import errors
from einkorn.records import TokenFileWriter
from einkorn.sources import TokenFileDataSource

LENGTHS = [3, 0, 5, 1]
DOCUMENTS = sequences(LENGTHS)


def lists(source):
    return [source[i]["tokens"].tolist() for i in range(len(source))]


def llm_c(tokens, dtype):
    magic = (20240520, 1) if dtype == "uint16" else (20240801, 7)
    header = np.array([*magic, len(tokens), *[0] * 253], "<i4")
    return header.tobytes() + np.array(tokens, dtype).tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "int32", "int64"])
def test_megatrons_pair_is_written_and_read_under_each_name(tmp_path, dtype):
    write_tokens(tmp_path / "a.bin", DOCUMENTS, dtype)
    assert (tmp_path / "a.idx").read_bytes() == megatron_index(LENGTHS, dtype)
    assert np.fromfile(tmp_path / "a.bin", dtype).tolist() == list(range(1, 10))
    (tmp_path / "a.idx").write_bytes(megatron_index(LENGTHS, dtype, [0, 3, 4]) + bytes(4))
    for name in "a", "a.bin", "a.idx", "*":
        source = TokenFileDataSource(tmp_path / name)
        assert lists(source) == [it.tolist() for it in DOCUMENTS]
        assert source[0]["tokens"].dtype == dtype and not source[0]["tokens"].flags.writeable
        assert ek.MapDataset.source(source).measure_lengths().tolist() == LENGTHS


def test_several_pairs_are_one_source(tmp_path):
    for name, documents in ("a", DOCUMENTS), ("b", []), ("c", DOCUMENTS[::-1]):
        write_tokens(tmp_path / name, documents)
    source = TokenFileDataSource(tmp_path / "*.idx")
    assert lists(source) == [it.tolist() for it in DOCUMENTS + DOCUMENTS[::-1]]
    assert_is_a_full_source(source)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
@pytest.mark.parametrize("kind", ["bare", "npy", "llm.c"])
def test_a_flat_file_is_known_by_its_contents_and_cut_at_eos(tmp_path, kind, dtype):
    tokens, path = [5, 0, 0, 6, 65535, 0, 7], tmp_path / "flat.bin"
    with open(path, "wb") as file:
        if kind == "npy":
            np.save(file, np.array(tokens, dtype))
        else:
            file.write(
                llm_c(tokens, dtype) if kind == "llm.c" else np.array(tokens, dtype).tobytes()
            )
    given = dtype if kind == "bare" else None
    assert lists(TokenFileDataSource(path, given)) == [tokens]
    assert lists(TokenFileDataSource(path, given, eos=0)) == [[5, 0], [0], [6, 65535, 0], [7]]
    assert lists(TokenFileDataSource(path, given, eos=7)) == [tokens]
    assert lists(TokenFileDataSource(path, given, eos=6)) == [tokens[:4], tokens[4:]]


def test_the_index_of_ends_is_of_its_dtype(tmp_path):
    np.array([1, 0, 2, 0], "<u2").tofile(path := tmp_path / "a")
    assert lists(TokenFileDataSource(path, "uint16", eos=1)) == [[1], [0, 2, 0]]
    assert lists(TokenFileDataSource(path, "uint32", eos=1)) == [[1], [2]]


@pytest.mark.parametrize(
    ("files", "error", "cause"),
    [
        ({"a.bin": bytes(6)}, ValueError, "pass their dtype"),
        ({"a.bin": llm_c([1, 2], "uint16")[:-2]}, errors.CorruptDataError, "2 tokens"),
        ({"a.idx": megatron_index(LENGTHS, "int32")}, errors.NotFoundError, "no .bin"),
        ({"a.bin": b"", "a.idx": megatron_index([], "float64")}, errors.UnsupportedError, "dtype"),
        (
            {"a.bin": b"", "a.idx": megatron_index([1], "int8")[:-1]},
            errors.CorruptDataError,
            "size",
        ),
        ({"a.bin": b"", "a.idx": b"MMID"}, errors.CorruptDataError, "cut"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, files, error, cause):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(error, match=rf"{tmp_path}/a\..*{cause}"):
        TokenFileDataSource(tmp_path / next(iter(files)))


def test_a_sequence_outside_the_data_fails_alone(tmp_path):
    write_tokens(tmp_path / "a", DOCUMENTS)
    os.truncate(tmp_path / "a.bin", 32)
    documents = ek.MapDataset.source(TokenFileDataSource(tmp_path / "a"))
    rows = documents.pack(4)
    for broken in lambda: documents[3], lambda: rows[2]:
        with pytest.raises(errors.CorruptDataError, match=r"record 3 of .*a\.bin"):
            broken()
    assert [row["tokens"].tolist() for row in rows.ignore_errors()] == [[1, 2, 3, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize("name", ["a.bin", "a.idx"])
def test_a_file_that_is_cut_while_it_is_open_is_an_error_and_no_crash(tmp_path, name):
    rows = ek.MapDataset.source(write_tokens(tmp_path / "a", [[7] * 4] * 150_000)).pack(8)
    assert rows[0]["tokens"].tolist() == [7] * 8
    os.truncate(tmp_path / name, 100)
    with pytest.raises(errors.ConflictError, match="has changed"):
        rows[len(rows) - 1]


@pytest.mark.parametrize("ids", [[1, 65536], [-1], [0.5], [[1]], "12", np.uint64([2**63])])
def test_the_writer_refuses_what_it_cannot_store_and_goes_on(tmp_path, ids):
    with TokenFileWriter(tmp_path / "a", np.uint16) as writer:
        with pytest.raises((ValueError, TypeError)):
            writer.write(ids)
        writer.write([65535]), writer.write([])
    assert lists(TokenFileDataSource(tmp_path / "a")) == [[65535], []]


def test_an_exception_leaves_the_old_files(tmp_path):
    write_tokens(tmp_path / "a", [[1]])
    with pytest.raises(ZeroDivisionError), TokenFileWriter(tmp_path / "a", "int32") as writer:
        writer.write(np.arange(10**6)), 1 / 0
    assert lists(TokenFileDataSource(tmp_path / "a")) == [[1]]
    assert sorted(os.listdir(tmp_path)) == ["a.bin", "a.idx"]


@pytest.mark.parametrize("first", ["", "import faulthandler; faulthandler.enable()"])
def test_a_fault_in_another_map_still_ends_the_process(tmp_path, first):
    write_tokens(tmp_path / "a", DOCUMENTS)
    script = f"""
        {first}
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        source = ek.sources.TokenFileDataSource("{tmp_path}/a")
        other = np.memmap("{tmp_path}/b", mode="w+", shape=1 << 20)
        os.truncate("{tmp_path}/a.bin", 0), os.truncate("{tmp_path}/b", 0)
        try:
            source[0]
        except ek.errors.ConflictError:
            print("refused", flush=True)
        other.sum()
    """
    result = subprocess.run(scripts.command(script), capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.returncode) == ("refused\n", -signal.SIGBUS)


def test_a_pointer_or_a_compressed_file_is_not_taken_for_bare_tokens(tmp_path):
    (path := tmp_path / "a.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(errors.CorruptDataError, match="Git LFS pointer"):
        TokenFileDataSource(path, "uint8")
    (path := tmp_path / "a.bin.gz").write_bytes(data := gzip.compress(bytes(100)))
    with pytest.raises(errors.UnsupportedError, match="decompress it"):
        TokenFileDataSource(path, "uint8")
    assert lists(TokenFileDataSource(path.rename(tmp_path / "b.bin"), "uint8")) == [list(data)]
