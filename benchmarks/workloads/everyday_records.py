"""Ordinary programs that write and convert records."""

import importlib
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.everyday import (
    Comparisons,
    cached_file,
    command,
    einkorn,
    json_rows,
    lines_of,
    write_all,
)
from benchmarks.inputs import scratch

WORKLOADS = Comparisons()


def array_record_writer(who):
    module = "einkorn.records" if who == "einkorn" else "array_record.python.array_record_module"
    return partial(importlib.import_module(module).ArrayRecordWriter, scratch() + "/records")


def write_records(who):
    rows = np.random.default_rng(0).integers(16, size=(10_000, 1000), dtype=np.uint8)
    records, make = list(map(bytes, rows)), array_record_writer(who)
    return lambda: write_all(make("group_size:1,zstd:3"), records)


def protobuf_encoder():
    from tensorflow.core.example.example_pb2 import Example

    def encode(row):
        features = (example := Example()).features.feature
        for name, value in row.items():
            if isinstance(value, str | bytes):
                data = value.encode() if isinstance(value, str) else value
                features[name].bytes_list.value.append(data)
            else:
                features[name].int64_list.value.extend([value] if isinstance(value, int) else value)
        return example.SerializeToString()

    return encode


def token_rows():
    tokens = np.random.default_rng(0).integers(50_000, size=(20_000, 128)).tolist()
    return [{"id": i, "text": "spelt " * 30, "tokens": row} for i, row in enumerate(tokens)]


def encode_examples(make_encoder):
    rows, encode = token_rows()[:5000], make_encoder()
    return lambda: len(list(map(encode, rows)))


def rows_as_json():
    return cached_file("rows.jsonl", lambda: lines_of(token_rows()))


def rows_as_parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    return inputs.cached(
        "rows.parquet", lambda path: pq.write_table(pa.Table.from_pylist(token_rows()), path)
    )


def parquet_rows(path):
    import pyarrow.parquet as pq

    return pq.read_table(path).to_pylist()


def convert_with_protobuf(read, make_input):
    path, encode, make = make_input(), protobuf_encoder(), array_record_writer("array_record")
    return lambda: write_all(make("group_size:1,zstd:3"), map(encode, read(path)))


def compare_conversion(name, read, make_input):
    WORKLOADS.compare(
        name,
        "rows",
        "einkorn is the whole command, and the peer's imports are not timed.",
        einkorn=lambda: command(20_000, "convert", make_input(), scratch() + "/a", "--overwrite"),
        protobuf=partial(convert_with_protobuf, read, make_input),
    )


WORKLOADS.compare(
    "write_records",
    "records",
    "Only einkorn syncs the file.",
    einkorn=partial(write_records, "einkorn"),
    array_record=partial(write_records, "array_record"),
)
WORKLOADS.compare(
    "encode_examples",
    "examples",
    einkorn=partial(encode_examples, lambda: einkorn().records.encode_example),
    protobuf=partial(encode_examples, protobuf_encoder),
)
compare_conversion("convert_json_lines", json_rows, rows_as_json)
compare_conversion("convert_parquet", parquet_rows, rows_as_parquet)
