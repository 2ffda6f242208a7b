import logging
import os
import pathlib
import pickle

import grain
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparing import assert_resumes, plain, trace
from support.source_checks import assert_same_with_workers, values
from support.texts import numbered, sequences, write_tokens

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors, ops

LENGTHS = (np.random.default_rng(0).geometric(0.1, 120) - 1).tolist()


def row_of(pieces, length):
    def padded(parts):
        return np.pad(joined := np.concatenate(parts).astype(np.int32), (0, length - len(joined)))

    return {
        "tokens": padded(pieces),
        "tokens_segment_ids": padded([np.full(len(it), i + 1) for i, it in enumerate(pieces)]),
        "tokens_positions": padded([np.arange(len(it)) for it in pieces]),
    }


def joined_rows(documents, length, overlap=0, drop_remainder=False):
    tokens = np.concatenate([[], *documents])
    owners = np.repeat(np.arange(len(documents)), [len(it) for it in documents])
    for start in range(0, len(tokens), length - overlap):
        part = slice(start, start + length)
        if len(tokens[part]) >= (length if drop_remainder else overlap + 1 if start else 1):
            yield row_of(np.split(tokens[part], np.flatnonzero(np.diff(owners[part])) + 1), length)


def whole_rows(documents, length):
    for start in range(0, len(documents), 8192):
        rows, rooms = [], np.zeros(8192, int)
        for document in sorted(
            filter(len, documents[start : start + 8192]), key=lambda it: -len(it)
        ):
            best = np.where(rooms >= len(document), rooms, length).argmin()
            if rooms[best] < len(document):
                best, rooms[len(rows)] = len(rows), length
                rows.append([])
            rows[best].append(document)
            rooms[best] -= len(document)
        yield from (row_of(row, length) for row in rows)


@pytest.mark.parametrize("length", [1, 7, 64])
def test_rows_are_those_of_grains_concat_then_split(length):
    def keep(document):
        return len(document["tokens"]) not in (0, 3)

    kept = (
        numbered(LENGTHS, grain=grain)
        .shuffle(1)
        .filter(keep)
        .to_iter_dataset(grain.ReadOptions(0, 0))
    )
    wanted = grain.experimental.ConcatThenSplitIterDataset(kept, length_struct={"tokens": length})
    rows = numbered(LENGTHS).shuffle(1).filter(keep).pack(length)
    assert values(rows.repeat(2)) == values(wanted) * 2


@settings(max_examples=150)
@given(
    st.lists(st.integers(0, 12), max_size=12), st.integers(1, 9), st.integers(0, 8), st.booleans()
)
def test_joined_rows_begin_a_step_apart(lengths, length, overlap, drop_remainder):
    options = {"overlap": overlap % length, "drop_remainder": drop_remainder}
    rows = numbered(lengths).with_lengths(lengths).pack(length, **options)
    assert values(rows) == values(joined_rows(sequences(lengths), length, **options))


@pytest.mark.parametrize("too_long", ["drop", "truncate"])
def test_whole_documents_go_into_the_fullest_row_of_their_window(tmp_path, too_long):
    documents = sequences(np.random.default_rng(0).integers(0, 40, 9001))
    source = ek.MapDataset.source(write_tokens(tmp_path / "a", documents))
    fitting = [it[:32] if too_long == "truncate" or len(it) <= 32 else it[:0] for it in documents]
    rows = source.pack(32, whole=True, too_long=too_long)
    assert values(rows) == values(whole_rows(fitting, 32))
    with pytest.raises(ValueError, match=r"pack: document \d+ has 3\d tokens, and a row 32"):
        source.pack(32, whole=True)


ORDERS = {
    "shuffle": lambda ds: ds.seed(1).shuffle()[5:90:2],
    "blocks": lambda ds: ds.block_shuffle(2, block_size=7).slice([9, 9, 3, 50]),
    "split": lambda ds: ds.shuffle(0).split([0.7, 0.3])[1].repeat(3),
    "joined": lambda ds: ek.MapDataset.concatenate([ds[::-1], ds.shuffle(4).repeat(2)]),
    "mixed": lambda ds: ek.MapDataset.mix([ds, ds.shuffle(4)], [1, 2]),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
@pytest.mark.parametrize("kind", ["file", "array", "stored"])
def test_known_lengths_follow_their_documents(tmp_path, caplog, order, kind):
    if kind == "file":
        known = ek.MapDataset.source(write_tokens(tmp_path / "a", sequences(LENGTHS)))
    else:
        lengths = np.uint8(LENGTHS)
        known = numbered(LENGTHS).with_lengths(lengths if kind == "array" else ts.array(lengths))
    documents = [it["tokens"] for it in order(numbered(LENGTHS))]
    assert order(known).measure_lengths().tolist() == list(map(len, documents))
    assert values(order(known).pack(16, overlap=1)) == values(joined_rows(documents, 16, 1))
    assert not caplog.records


def test_unknown_lengths_are_measured_once_with_a_reason(caplog):
    read = []
    documents = numbered(LENGTHS).map(lambda it: read.append(0) or it)
    with caplog.at_level(logging.WARNING, "einkorn"):
        with pytest.raises(ValueError, match="overlap"):
            documents.pack(4, overlap=4)
        assert not read
        rows = documents.pack(16)
    assert len(read) == 120 and "with_lengths" in caplog.text
    caplog.clear()
    copy = pickle.loads(pickle.dumps(numbered(LENGTHS).pack(16)))
    assert values(copy) == values(rows) and len(caplog.records) == 1


def test_a_row_reads_only_its_own_documents():
    lengths, read = np.array(LENGTHS * 20_000), set()
    documents = ek.MapDataset.range(len(lengths)).map(
        lambda i: read.add(i) or {"tokens": np.full(lengths[i], i)}
    )
    row = documents.with_lengths(lengths).shuffle(0).pack(64)[70_000]
    assert read == set(row["tokens"].tolist())


def test_a_large_plan_is_cached_by_its_lengths_and_their_order(tmp_path, monkeypatch):
    monkeypatch.setenv("EINKORN_CACHE_DIR", str(tmp_path))
    lengths = np.zeros(5_000_000, np.uint16)
    lengths[:1000], lengths[-1000:] = 3, 5

    def rows(seed=None, **options):
        documents = ek.MapDataset.range(len(lengths)).map(
            lambda i: {"tokens": np.full(lengths[i], i)}
        )
        documents = documents.with_lengths(lengths)
        return (documents if seed is None else documents.shuffle(seed)).pack(7, **options)

    def wanted():
        return values(joined_rows([np.full(lengths[i], i) for i in np.flatnonzero(lengths)], 7))

    def stamps():
        return {path: path.stat().st_ino for path in pathlib.Path(tmp_path, "plans").iterdir()}

    first = rows()
    before = stamps()
    tokens = [it["tokens"].astype(np.int32).tolist() for it in rows()]
    assert (
        tokens == [it["tokens"][2] for it in wanted()] and stamps() == before and len(before) == 1
    )
    assert len(rows(1)) == len(first) and len(rows(whole=True)) == 1500 and len(stamps()) == 3
    assert rows(whole=True)[1499]["tokens"].tolist() == [4_999_999] * 5 + [0, 0]
    lengths[0] = 4
    with pytest.raises(errors.CorruptDataError, match="have changed"):
        first[0]
    assert rows()[0]["tokens"].tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_a_record_of_over_four_billion_tokens_is_read_in_part(tmp_path):
    with open(tmp_path / "long.bin", "wb") as file:
        file.seek(2 * 2**32)
        file.write(np.arange(1, 17, dtype="<u2").tobytes())
    documents = ek.MapDataset.source(
        ek.sources.TokenFileDataSource(tmp_path / "long.bin", "uint16")
    )
    rows = documents.pack(16)
    assert len(rows) == 2**28 + 1 and rows[2**28]["tokens"].tolist() == list(range(1, 17))
    with pytest.raises(errors.LimitExceededError, match="`pack`"):
        documents[0]


def test_a_wrong_length_fails_only_the_rows_of_its_document():
    rows = numbered([4, 4, 4]).with_lengths([4, 5, 4]).pack(4)
    with pytest.raises(errors.CorruptDataError, match="has 4 tokens, but 5 were planned"):
        rows[1]
    assert [it["tokens"].tolist() for it in rows.ignore_errors()] == [[1, 2, 3, 4], [12, 0, 0, 0]]


def test_a_mapped_array_of_lengths_that_is_cut_is_no_crash(tmp_path):
    np.full(10_000, 2).tofile(path := tmp_path / "lengths")
    rows = numbered([2] * 10_000).with_lengths(np.memmap(path, np.int64, "r")).pack(4)
    os.truncate(path, 0)
    with pytest.raises(errors.ConflictError):
        rows[4999]


def test_several_keys_keep_their_dtypes_and_no_id_is_wrapped():
    documents = [
        {"ids": np.uint16([1, 2]), "learn": [True, False], "name": "a"},
        None,
        {"ids": np.int32([70_000]), "learn": [True], "name": "b"},
    ]
    [row] = ek.MapDataset.source(documents).pack(4, ["ids", "learn"])
    assert plain(row) == {
        "ids": ("int32", (4,), [1, 2, 70_000, 0]),
        "learn": ("bool", (4,), [True, False, True, False]),
        "ids_segment_ids": ("int32", (4,), [1, 1, 2, 0]),
        "ids_positions": ("int32", (4,), [0, 1, 0, 0]),
    }
    with pytest.raises(errors.CorruptDataError, match='"b"'):
        ek.MapDataset.source([{"a": [1, 2], "b": [1]}]).pack(4, ["a", "b"])[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda ds: ds.repeat().pack(4), "endless"),
        (lambda ds: ds.repeat(2**40).pack(4), r"2\^35"),
        (lambda ds: ds.pack(4, whole=True, overlap=1), "overlap"),
        (lambda ds: ds.pack(4, ["tokens", "tokens"]), "key"),
        (lambda ds: ds.pack(4, "other"), "other"),
        (lambda ds: ds.pack(2**31), "length"),
        (lambda ds: ds.with_lengths([1]), "each of 2 documents"),
        (lambda ds: ds.with_lengths([1.0, 2.0]), "an integer"),
        (lambda ds: ds.with_lengths([1, -2]).pack(4), "document 1 has the length -2"),
        (lambda ds: ds.with_lengths([2**60, 1]).pack(4), r"2\^48"),
        (lambda ds: ds.shuffle(0).with_lengths([1, 2]).repeat(2).pack(4), "before the shuffle"),
        (lambda ds: ds.map(lambda _: {"tokens": "rye"}).pack(4), "tokenize"),
        (lambda ds: ds.map(lambda _: {"tokens": [[1]]}).pack(4), "one axis"),
    ],
)
def test_what_cannot_be_packed_is_refused_with_the_cause(make, cause):
    with pytest.raises(errors.Error, match=cause):
        make(numbered([1, 2]))


def test_rows_resume_run_in_workers_and_refuse_other_lengths():
    def batches(lengths):
        rows = numbered(lengths).shuffle(0).pack(33, overlap=1).shuffle(1).repeat(2)
        return rows.map(ops.NextTokenTargets()).batch(4).to_iter_dataset()

    results, states = trace(batches(LENGTHS))
    assert_resumes(batches(LENGTHS), results, states, every=5)
    assert_same_with_workers(batches(LENGTHS))
    with pytest.raises(ValueError, match="lengths #"):
        iter(batches(LENGTHS[::-1])).set_state(states[3])


def test_each_epoch_of_a_stream_has_the_same_rows():
    rows = numbered(LENGTHS).shuffle(0).pack(16)
    assert values(rows.to_iter_dataset().repeat(2)) == values(rows) * 2
