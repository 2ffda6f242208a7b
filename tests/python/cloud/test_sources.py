"""Every source gives from a server what it gives from a folder."""

import gzip
import itertools
import json
import pathlib

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from support import texts
from support.comparing import assert_resumes, trace
from support.media import sound, sound_file, video_file
from support.scripts import wait_for
from support.servers import programs
from support.servers import proxy as faults
from support.source_checks import (
    assert_is_a_full_source,
    assert_is_a_full_stream,
    assert_same_with_workers,
    values,
)
from support.tars import samples, shard_of

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors, ops
from einkorn.experimental import (
    JsonLinesIterDataset,
    ParquetIterDataset,
    TFRecordIterDataset,
    WebDatasetIterDataset,
)
from einkorn.sources import (
    FileDataSource,
    FolderDataSource,
    JsonLinesDataSource,
    ParquetDataSource,
    TFDSDataSource,
    TFRecordDataSource,
    TokenFileDataSource,
    WebDatasetDataSource,
)

EXAMPLES = [ek.records.encode_example({"label": i, "pad": bytes(i)}) for i in range(24)]
TABLE = pa.table({"id": range(24), "tokens": [[i, 1] for i in range(24)], "word": ["rye"] * 24})
SHARDS = [slice(0, 10), slice(10, 10), slice(10, 24)]


def record_file(folder, records, writer=ek.records.TFRecordWriter):
    with writer(folder / "file") as file:
        for record in records:
            file.write(record)
    return (folder / "file").read_bytes()


def parquet_file(table, **options):
    pq.write_table(table, sink := pa.BufferOutputStream(), **{"row_group_size": 4, **options})
    return sink.getvalue().to_pybytes()


def put_shards(remote, name, make):
    for i, part in enumerate(SHARDS):
        remote.put(f"{name}-0000{i}-of-00003", make(part))
    return f"{remote.url}{name}@3"


def test_tfrecords_are_a_source_and_a_stream(remote, tmp_path):
    url = put_shards(remote, "d", lambda part: record_file(tmp_path, EXAMPLES[part]))
    remote.proxy.inject(faults.answer(503), times=3)
    assert TFRecordDataSource(url).__getitems__([3, 23, 3, 0]) == [
        EXAMPLES[i] for i in (3, 23, 3, 0)
    ]
    assert list(TFRecordIterDataset(url)) == list(TFRecordDataSource(url)) == EXAMPLES
    assert_is_a_full_source(TFRecordDataSource(url), workers=False)
    assert_is_a_full_stream(TFRecordIterDataset(url), workers=False)
    remote.put("z", gzip.compress(record_file(tmp_path, EXAMPLES)))
    assert list(TFRecordIterDataset(remote.url + "z")) == EXAMPLES


def test_a_large_tfrecord_is_written_to_a_bucket_and_read_in_parts(bucket):
    records = [bytes([i]) * size for i, size in enumerate([5 << 20, 3, 300_000, 4 << 20])]
    with ek.records.TFRecordWriter(bucket.url + "a") as writer:
        for record in records:
            writer.write(record)
    assert list(TFRecordIterDataset(bucket.url + "a")) == records
    assert TFRecordDataSource(bucket.url + "a").__getitems__(range(4)) == records


def test_far_tfrecords_travel_together_and_the_index_is_fetched_once(gcs, tmp_path):
    records = [bytes([i % 256]) * 10_000 for i in range(400)]
    gcs.put("a", record_file(tmp_path, records))
    TFRecordDataSource(gcs.url + "a")
    gcs.proxy.clear()
    source = TFRecordDataSource(gcs.url + "a")
    spans = [request.headers["range"][6:].split("-") for request in gcs.proxy.requests]
    assert sum(int(last) - int(first) for first, last in spans) < 10_000
    gcs.proxy.clear()
    gcs.proxy.inject(faults.before(lambda: wait_for(lambda: len(gcs.proxy.requests) == 40)))
    assert source.__getitems__(range(0, 400, 10)) == records[::10]


def test_parquet_files_are_a_source_and_a_stream(remote):
    url = put_shards(remote, "d", lambda part: parquet_file(TABLE[part]))
    remote.proxy.inject(faults.cut_body, times=2)
    source = ParquetDataSource(url, ["id", "tokens"])
    assert [(row["id"], row["tokens"].tolist()) for row in source] == [
        (i, [i, 1]) for i in range(24)
    ]
    assert_is_a_full_source(source, workers=False)
    assert sorted(row["id"] for row in ParquetIterDataset(url)) == list(range(24))
    assert_is_a_full_stream(ParquetIterDataset(remote.url + "d-00002-of-00003"), workers=False)


def test_a_folder_of_parquet_files_is_found_in_a_bucket(bucket):
    bucket.put("set.parquet/", b"")
    bucket.put("set.parquet/.hidden/a.parquet", b"not read")
    bucket.put("set.parquet/at=1%3A00/a.parquet", parquet_file(TABLE[:10]))
    bucket.put("set.parquet/b.parquet", parquet_file(TABLE[10:]))
    for name in ["set.parquet", "set.parquet/", "set.parquet/**"]:
        assert [row["id"] for row in ParquetDataSource(bucket.url + name)] == list(range(24))
    assert len(list(ParquetIterDataset(bucket.url + "set.parquet"))) == 24


def test_only_the_chosen_columns_are_fetched(gcs):
    rng = np.random.default_rng(0)
    table = pa.table({"a": [1, 2], "big": [rng.bytes(1 << 20) for _ in range(2)], "b": [3, 4]})
    gcs.put("a", parquet_file(table, write_statistics=False))
    assert ParquetDataSource(gcs.url + "a", ["a", "b"])[1] == {"a": 2, "b": 4}
    spans = [request.headers["range"][6:].split("-") for request in gcs.proxy.requests]
    assert sum(int(last) - int(first) for first, last in spans) < 200_000


def test_parquet_is_read_through_pyarrows_own_s3(s3, minio_endpoint):
    s3.put("set/a.parquet", parquet_file(TABLE))
    filesystem = pyarrow.fs.S3FileSystem(
        access_key=programs.KEY_ID,
        secret_key=programs.SECRET,
        region="us-east-1",
        endpoint_override=minio_endpoint,
    )
    source = ParquetDataSource(s3.url.removeprefix("s3://") + "set", filesystem=filesystem)
    assert [row["id"] for row in source] == list(range(24))


def put_tfds(remote, folder, file_format):
    writer = (
        ek.records.TFRecordWriter if file_format == "tfrecord" else ek.records.ArrayRecordWriter
    )
    put_shards(
        remote,
        f"digits/1.0.0/digits-train.{file_format}",
        lambda part: record_file(folder, EXAMPLES[part], writer),
    )
    split = {"name": "train", "shardLengths": ["10", "0", "14"]}
    info = {"name": "digits", "fileFormat": file_format, "splits": [split]}
    features = {"featuresDict": {"features": {"label": {"classLabel": {"numClasses": "24"}}}}}
    remote.put("digits/1.0.0/dataset_info.json", json.dumps(info).encode())
    remote.put("digits/1.0.0/features.json", json.dumps(features).encode())
    # A web server has no listing, by which to find the latest version.
    return remote.url + ("digits/1.0.0" if remote.driver == "http" else "digits")


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_tfds_folder_is_a_source(remote, tmp_path, file_format):
    source = TFDSDataSource(put_tfds(remote, tmp_path, file_format), "train[25%:]")
    assert list(source) == [{"label": i} for i in range(6, 24)]
    assert_is_a_full_source(source, workers=False)
    blocks = ek.MapDataset.source(source).block_shuffle(0)
    assert sorted(row["label"] for row in blocks) == list(range(6, 24))


@pytest.mark.parametrize("shard", [[4, 8], [16, 16]], ids=["chunks", "shards"])
def test_an_arrays_rows_and_patches_are_those_from_memory(remote, shard):
    data = np.random.default_rng(0).integers(256, size=(24, 16), dtype=np.uint8)
    chunks = ts.ChunkLayout(read_chunk_shape=[4, 8], write_chunk_shape=shard)
    remote.put_array(data, chunk_layout=chunks)
    source = ek.sources.ArrayDataSource(remote.array())
    assert values(source) == values(data)
    assert_is_a_full_source(source, workers=False)
    patches = ek.patches({"x": remote.array()}, shape=(5, 5), count=30, seed=0, cache_bytes=300)
    for patch in patches.to_iter_dataset():
        y, x = patch["origin"]
        np.testing.assert_array_equal(patch["x"], data[y : y + 5, x : x + 5])


def test_an_arrays_rows_travel_together(gcs):
    data = np.arange(1, 241, dtype=np.uint8).reshape(60, 4)
    gcs.put_array(data, chunk_layout=ts.ChunkLayout(chunk_shape=[1, 4]))
    source = ek.sources.ArrayDataSource(gcs.array())
    gcs.proxy.inject(faults.before(lambda: wait_for(lambda: len(gcs.proxy.requests) == 60)))
    np.testing.assert_array_equal(source.__getitems__(range(60)), data)


def test_patches_fetch_their_chunks_far_ahead(gcs):
    gcs.put_array(np.ones((512, 512), np.uint8), chunk_layout=ts.ChunkLayout(chunk_shape=[16, 16]))
    arrays = {"x": gcs.array()}
    patches = ek.patches(arrays, shape=(16, 16), count=4096, seed=0, cache_bytes=1 << 17)
    gcs.proxy.inject(faults.stall)
    with iter(patches.to_iter_dataset()) as iterator:
        iterator.start_prefetch()
        wait_for(lambda: len(gcs.proxy.requests) >= 50)
        gcs.proxy.clear()


def test_a_pipeline_begins_with_hundreds_of_records_in_flight(gcs, tmp_path):
    url = f"{gcs.url}d@200"
    file = record_file(tmp_path, [bytes(200)] * 50)
    for i in range(200):
        gcs.put(f"d-{i:05}-of-00200", file)
    records = ek.MapDataset.source(TFRecordDataSource(url)).shuffle(0)
    gcs.proxy.clear()
    gcs.proxy.inject(faults.before(lambda: wait_for(lambda: len(gcs.proxy.requests) >= 200)))
    with iter(records.to_iter_dataset()) as iterator:
        assert next(iterator) == bytes(200)


def test_zarr_python_and_hugging_face_fetch_their_own_files(http, tmp_path):
    import datasets
    import zarr

    data = np.arange(96).reshape(24, 4)
    http.put_array(data, chunk_layout=ts.ChunkLayout(chunk_shape=[4, 4]))
    source = ek.sources.ArrayDataSource(zarr.open_array(http.url.rstrip("/"), mode="r"))
    assert values(source) == values(data)
    http.put("a.parquet", parquet_file(TABLE))
    rows = datasets.IterableDataset.from_parquet(http.url + "a.parquet", cache_dir=tmp_path)
    stream = ek.experimental.HFIterDataset(rows)
    assert [row["id"] for row in stream] == list(range(24))
    assert_resumes(stream, *trace(stream), every=9)


def test_all_of_them_run_in_workers(gcs, s3, http, tmp_path):
    gcs.put_array(np.arange(96).reshape(24, 4), chunk_layout=ts.ChunkLayout(chunk_shape=[4, 4]))
    s3.put("a.tfrecord", record_file(tmp_path, EXAMPLES))
    http.put("a.parquet", parquet_file(TABLE))
    sources = [
        TFRecordDataSource(s3.url + "a.tfrecord"),
        ParquetDataSource(http.url + "a.parquet?signature=secret"),
        TFDSDataSource(put_tfds(s3, tmp_path, "array_record")),
        ek.sources.ArrayDataSource(gcs.array()),
    ]
    parts = [ek.MapDataset.source(source).shuffle(0) for source in sources]
    parts.append(ek.patches({"x": gcs.array()}, shape=(3, 3), count=9, seed=0, cache_bytes=999))
    assert_same_with_workers(ek.MapDataset.concatenate(parts).to_iter_dataset())


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        (TFRecordDataSource, lambda folder, part: record_file(folder, EXAMPLES[part])),
        (ParquetDataSource, lambda _, part: parquet_file(TABLE[part])),
    ],
)
def test_a_missing_closed_or_replaced_file_is_named(remote, tmp_path, kind, make):
    with pytest.raises(errors.NotFoundError, match=f"{remote.url}a"):
        kind(remote.url + "a")
    remote.put("a", make(tmp_path, slice(0, 20)))
    source = kind(remote.url + "a")
    remote.proxy.inject(faults.answer(403, "closed"))
    with pytest.raises(errors.PermissionDeniedError, match=f"{remote.url}a.*403.*closed"):
        source[19]
    remote.proxy.clear()
    remote.put("a", make(tmp_path, slice(4, 24)))
    with pytest.raises(errors.ConflictError, match=f"{remote.url}a.*replaced"):
        source[19]


def test_closing_an_iterator_gives_up_its_requests(gcs, tmp_path, monkeypatch):
    monkeypatch.setenv("EINKORN_REQUEST_CONCURRENCY", "1")
    monkeypatch.setenv("EINKORN_REQUEST_DEADLINE", "100")
    gcs.put("a", record_file(tmp_path, [bytes(200)] * 9))
    source = TFRecordDataSource(gcs.url + "a")
    rule = gcs.proxy.inject(faults.stall, times=1)
    with iter(ek.MapDataset.source(source).to_iter_dataset()) as iterator:
        iterator.start_prefetch()
        wait_for(lambda: rule.hits)
    assert gcs.kvstore().read("b").result(timeout=10).state == "missing"


@pytest.mark.parametrize(
    ("stages", "kept"),
    [
        (lambda stream: stream, slice(None)),
        (lambda stream: stream.ignore_errors().map(bytes), slice(None)),
        (lambda stream: stream.map(bytes).shard(ek.sharding.ShardOptions(1, 4)), slice(1, None, 4)),
        (
            lambda stream: ek.experimental.ThreadPrefetchIterDataset(
                stream, prefetch_buffer_size=2
            ),
            slice(None),
        ),
        (
            lambda stream: (
                ek.experimental.InterleaveIterDataset([stream], cycle_length=1)
                .shard(ek.sharding.ShardOptions(1, 4))
                .mp_prefetch(ek.MultiprocessingOptions(1))
            ),
            slice(1, None, 4),
        ),
    ],
)
def test_a_tfrecord_stream_loses_nothing_to_an_outage(http, tmp_path, stages, kept):
    url = put_shards(http, "d", lambda part: record_file(tmp_path, EXAMPLES[part]))
    iterator = iter(stages(TFRecordIterDataset(url)))
    ranges = itertools.count()
    # The last file opens, and then fails twice.
    http.proxy.inject(
        faults.answer(400), lambda request: "2-of" in request.path and next(ranges), times=2
    )
    records, failures = [], 0
    while failures < 10:
        try:
            records.append(next(iterator))
        except errors.IoError:
            failures += 1
        except StopIteration:
            break
    assert (records, failures) == (EXAMPLES[kept], 2)


@pytest.mark.parametrize("codec", texts.CODECS)
def test_json_lines(remote, codec):
    rows = [{"id": i} for i in range(24)]
    url = put_shards(
        remote, "lines", lambda part: texts.in_blocks(texts.lines_of(rows[part]), codec)
    )
    assert values(JsonLinesDataSource(url)) == values(JsonLinesIterDataset(url)) == rows
    assert_is_a_full_source(JsonLinesDataSource(url), workers=False)
    assert_is_a_full_stream(JsonLinesIterDataset(url), workers=False)


def test_token_files_are_packed_from_their_ranges(remote, tmp_path):
    local = texts.write_tokens(tmp_path / "a", texts.sequences([5, 0, 400_000, 9, 30]))
    for name in "a.bin", "a.idx":
        remote.put(name, (tmp_path / name).read_bytes())
    remote.put("tokenizer.json", pathlib.Path(texts.write_tokenizer(tmp_path)).read_bytes())
    assert len(ek.ops.Tokenize(remote.url + "tokenizer.json").map("the")) == 1
    for name in "a", "a.bin", "a.idx":
        wanted, rows = (
            ek.MapDataset.source(source).shuffle(0).pack(16).shuffle(1)[:20]
            for source in (local, TokenFileDataSource(remote.url + name))
        )
        assert values(rows) == values(wanted)


def test_text_is_tokenized_into_a_bucket(s3_url, tmp_path):
    from einkorn._cli import main

    ts.KvStore.open(s3_url).result()["a.jsonl"] = texts.lines_of({"text": it} for it in texts.TEXTS)
    tokenizer = texts.write_tokenizer(tmp_path)
    assert main(["convert", s3_url + "a.jsonl", s3_url + "a.bin", "--tokenizer", tokenizer]) == 0
    found = [it["tokens"].tolist() for it in TokenFileDataSource(s3_url + "*.idx")]
    assert found == list(map(texts.oracle(tokenizer), texts.TEXTS))
    assert list(ts.KvStore.open(s3_url).result()) == [b"a.bin", b"a.idx", b"a.jsonl"]


def test_tar_shards_are_a_source_and_a_stream(remote):
    rows = samples(range(24))
    for i, part in enumerate(SHARDS):
        remote.put(f"s-{i}.tar", shard_of(rows[part]))
    url = remote.url + "s-{0..2}.tar"
    remote.proxy.inject(faults.answer(503), times=3)
    assert list(WebDatasetDataSource(url)) == list(WebDatasetIterDataset(url)) == rows
    assert_is_a_full_source(WebDatasetDataSource(url), workers=False)
    assert_is_a_full_stream(WebDatasetIterDataset(url), workers=False)


def test_files_and_class_folders_are_sources(remote):
    names = [f"d/{kind}/{i:02}.jpg" for kind in ("cat", "dog") for i in range(40)]
    for name in [*names, "d/cat/.hidden.jpg"]:
        remote.put(name, name.encode())
    files = FileDataSource(remote.url + "d/{cat,dog}/{00..39}.jpg")
    assert files.__getitems__(range(80)) == [name.encode() for name in names]
    if not remote.url.startswith("http"):
        rows = list(ek.MapDataset.source(FolderDataSource(remote.url + "d")).to_iter_dataset())
        assert rows == [
            {"image": n.encode(), "label": int("dog" in n), "path": n[2:]} for n in names
        ]


def test_a_clip_or_a_window_of_a_long_file_fetches_only_its_part(remote):
    video = video_file(
        "mp4", "mjpeg", "qmin=1 qmax=1", count=500, size=(240, 320), pixels="yuvj420p"
    )
    jobs = [
        (video, ops.RandomClip(4)),
        (
            sound_file(sound(3_000_000), 16_000, "WAV"),
            ops.Compose([ops.DecodeAudio(), ops.RandomSlice(999)]),
        ),
    ]
    for number, (data, op) in enumerate(jobs):
        remote.put(f"long{number}", data)
        files = (
            ek.MapDataset.source(FileDataSource(f"{remote.url}long{number}")).shuffle(0).repeat(2)
        )
        remote.proxy.clear()
        part = files.random_map(op, seed=1)[1]
        asked = [it.headers["range"] for it in remote.proxy.requests if it.method == "GET"]
        spans = [range(*map(int, text.removeprefix("bytes=").split("-"))) for text in asked]
        assert 0 < sum(map(len, spans)) < len(data) / 3
        assert (part == ek.MapDataset.source([data] * 2).random_map(op, seed=1)[1]).all()
