import bz2
import gzip
import io
import lzma
import os
import tarfile

import pyarrow as pa
import pytest
import webdataset
from support.comparing import assert_resumes, trace
from support.source_checks import assert_is_a_full_source, assert_is_a_full_stream
from support.tars import samples, shard_of, tar_of

import einkorn as ek
from einkorn import errors
from einkorn.experimental import WebDatasetIterDataset
from einkorn.sources import WebDatasetDataSource

READERS = [WebDatasetDataSource, WebDatasetIterDataset]


@pytest.fixture
def write(tmp_path):
    def write(data, name="a.tar"):
        (tmp_path / name).write_bytes(data)
        return str(tmp_path / name)

    return write


def from_webdataset(path):
    rows = webdataset.WebDataset([path], shardshuffle=False)
    return [
        {k: v for k, v in row.items() if k not in ("__url__", "__local_path__")} for row in rows
    ]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_samples_are_those_of_webdataset(write, reader, format):
    long = "v1.0/" + "é" * 60 + "/" + "b" * 70
    names = [
        "a.JPG",
        "a.x.json",
        "README",
        "__meta__/c.txt",
        "./b.cls",
        f"{long}.cls",
        f"{long}.txt",
        "a.cls",
    ]
    with tarfile.open(
        fileobj=(file := io.BytesIO()), mode="w", format=format, pax_headers={"a": "b"}
    ) as tar:
        for size, name in enumerate(names):
            for kind, suffix in (
                (tarfile.DIRTYPE, "d"),
                (tarfile.SYMTYPE, "s"),
                (tarfile.REGTYPE, ""),
            ):
                member = tarfile.TarInfo(name + suffix)
                member.type, member.size = kind, 0 if suffix else 256 * size
                tar.addfile(member, io.BytesIO(bytes([size]) * member.size))
    path = write(file.getvalue())
    assert list(reader(path)) == from_webdataset(path)
    assert len(list(reader(path))) == 4


def test_shards_are_a_source_and_a_stream(write, tmp_path):
    for i, numbers in enumerate([range(9), (), range(9, 20)]):
        write(shard_of(samples(numbers)), f"s-{i + 8:02}.tar")
    paths = tmp_path / "s-{08..10}.tar"
    assert (
        list(WebDatasetDataSource(paths))
        == list(WebDatasetIterDataset(paths))
        == samples(range(20))
    )
    assert_is_a_full_source(WebDatasetDataSource(paths))
    assert_is_a_full_stream(WebDatasetIterDataset(paths), workers=False)


@pytest.mark.parametrize(
    "compress", [gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_a_compressed_shard_is_a_stream_that_resumes(write, compress):
    stream = WebDatasetIterDataset(path := write(compress(shard_of(samples(range(150))))))
    assert list(stream) == samples(range(150))
    assert_resumes(stream, *trace(stream), every=10)
    with pytest.raises(
        errors.UnsupportedError, match=r"a\.tar: it is compressed.*WebDatasetIterDataset"
    ):
        WebDatasetDataSource(path)


def test_a_seed_shuffles_a_hosts_own_files_anew_in_each_epoch(write):
    paths = [write(shard_of(samples([2 * i, 2 * i + 1])), f"{i}.tar") for i in range(16)]
    mine = (
        WebDatasetIterDataset(paths, shuffle_seed=3).shard(ek.sharding.ShardOptions(1, 2)).repeat(2)
    )
    numbers = [int(row["cls"]) for row in mine]
    own = [i for i in range(32) if i // 2 % 2]
    assert sorted(numbers[:16]) == sorted(numbers[16:]) == own != numbers[:16] != numbers[16:]
    assert_resumes(mine, *trace(mine))
    assert list(ek.loads(ek.dumps(mine))) == list(mine)
    state = iter(WebDatasetIterDataset(paths, shuffle_seed=3)).get_state()
    with pytest.raises(ValueError):
        iter(WebDatasetIterDataset(paths, shuffle_seed=4)).set_state(state)


@pytest.mark.parametrize("reader", READERS)
def test_fields_are_chosen_and_a_missing_one_is_none(write, reader):
    path = write(
        tar_of([("a.mp4", bytes(9999)), ("a.cls", b"1"), ("a.txt", b"x"), ("b.mp4", bytes(700))])
    )
    assert len(next(iter(reader(path)))) == 4
    assert list(reader(path, fields=["txt", "CLS"])) == [
        {"__key__": "a", "txt": b"x", "cls": b"1"},
        {"__key__": "b", "txt": None, "cls": None},
    ]


@pytest.mark.parametrize("reader", READERS)
def test_hidden_members_and_joined_archives_lose_nothing(write, reader):
    first = tar_of([("d/._0.a", b"stub"), ("d/0.a", b"1"), ("d/._0.b", b"stub"), ("d/0.b", b"2")])
    rows = list(reader(write(first + shard_of(samples([5])))))
    assert rows == [{"__key__": "d/0", "a": b"1", "b": b"2"}, *samples([5])]


def test_a_sample_with_a_member_twice_fails_alone(write):
    path = write(tar_of([("0.a", b"0"), ("1.a", b"1"), ("1.A", b"1"), ("2.a", b"2")]))
    for dataset in (
        ek.MapDataset.source(WebDatasetDataSource(path)).to_iter_dataset(),
        WebDatasetIterDataset(path),
    ):
        with pytest.raises(errors.CorruptDataError, match=r'a\.tar: .*"1\.A" twice'):
            list(dataset)
        assert [row["a"] for row in dataset.ignore_errors()] == [b"0", b"2"]


@pytest.mark.parametrize("reader", READERS)
def test_a_cut_or_damaged_shard_is_never_read_short(write, reader):
    # Each sample has a header and two blocks, and then a header and one block.
    whole = shard_of(samples(range(20, 24)))
    damaged = [whole[:size] for size in range(0, 4 * 2560 + 512, 256)]
    damaged += [whole[:1536] + b"?" + whole[1537:], whole[:2560] + bytes(512) + whole[3072:]]
    damaged += [whole[:2560] + bytes(1536) + whole[4096:], whole[:2560] + bytes(2 << 20)]
    damaged += [b"<html>" * 200]
    for number, data in enumerate(damaged):
        with pytest.raises(errors.CorruptDataError, match=rf"{number}\.tar: "):
            list(reader(write(data, f"{number}.tar")))


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE])
def test_a_size_past_the_limit_is_refused_before_it_is_read(write, kind):
    member = tarfile.TarInfo("0.bin")
    member.type, member.size = kind, 1 << 40
    path = write(gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(4096)))
    with pytest.raises(
        (errors.LimitExceededError, errors.CorruptDataError), match=r"over 1 MiB|cut short"
    ):
        list(WebDatasetIterDataset(path))


@pytest.mark.parametrize(
    "compress", [gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_a_compressed_shard_may_be_padded_as_bsd_tar_pads_it(write, compress):
    data = compress(shard_of(samples(range(3))))
    padded = data.ljust(10240, b"\0")
    assert list(WebDatasetIterDataset(write(padded))) == samples(range(3))
    for damaged in padded[:-1], padded[:-1] + b"x", padded + bytes(10240):
        with pytest.raises(errors.CorruptDataError, match="damaged"):
            list(WebDatasetIterDataset(write(damaged)))


@pytest.mark.parametrize("reader", READERS)
def test_another_kind_of_file_is_named(write, reader):
    for module in bz2, lzma:
        with pytest.raises(errors.UnsupportedError, match="bzip2 or xz"):
            list(reader(write(module.compress(shard_of(samples(range(3)))))))
    with pytest.raises(errors.CorruptDataError, match="Git LFS pointer"):
        list(reader(write(b"version https://git-lfs.github.com/spec/v1\n")))
    assert list(reader(write(tar_of([("BZh9.a", b"1")])))) == [{"__key__": "BZh9", "a": b"1"}]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("folder", ["a", "b" * 120])
def test_a_hard_link_fails_its_sample_unless_it_is_to_itself(write, tmp_path, format, folder):
    first = write(b"0", "0.a")
    os.link(first, second := tmp_path / "1.a")
    with tarfile.open(path := tmp_path / "a.tar", "w", format=format) as tar:
        tar.add(first, f"{folder}/0.a")
        tar.add(second, f"{folder}/1.a")
        again = tarfile.TarInfo(f"{folder}/0.a")
        again.type, again.linkname = tarfile.LNKTYPE, again.name
        tar.addfile(again)
    source = WebDatasetDataSource(path)
    assert len(source) == 2
    for dataset in ek.MapDataset.source(source).to_iter_dataset(), WebDatasetIterDataset(path):
        rows = iter(dataset)
        assert next(rows) == {"__key__": f"{folder}/0", "a": b"0"}
        with pytest.raises(errors.UnsupportedError, match=r"hard link.*--hard-dereference"):
            next(rows)
        assert list(rows) == []
