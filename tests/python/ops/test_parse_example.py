"""ParseExample, DecodeRaw and encode_example, against protobuf's own parser."""

import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from einkorn import errors, ops
from einkorn.records import encode_example


def make_example_class():
    """tf.train.Example, without TensorFlow."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="e.proto", package="e", syntax="proto3")
    feature = descriptor_pb2.DescriptorProto(name="Feature", oneof_decl=[{"name": "kind"}])
    types = {"bytes": field.TYPE_BYTES, "float": field.TYPE_FLOAT, "int64": field.TYPE_INT64}
    for number, (kind, type) in enumerate(types.items(), 1):
        values = field(name="value", number=1, type=type, label=field.LABEL_REPEATED)
        file.message_type.add(name=f"{kind}List", field=[values])
        feature.field.add(name=kind, number=number, type_name=f"{kind}List", oneof_index=0)
    file.message_type.append(feature)
    # A list of entries, because a map hides those that have unknown fields.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    entries = field(name="feature", number=1, type_name="Entry", label=field.LABEL_REPEATED)
    file.message_type.add(name="Features", field=[entries])
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    return message_factory.GetMessages([file])["e.Example"]


Example = make_example_class()


def parse_with_protobuf(record):
    parsed = {}
    for entry in Example.FromString(record).features.feature:
        kind = entry.value.WhichOneof("kind")
        values = list(getattr(entry.value, kind).value) if kind else []
        if kind in ("float", "int64"):
            parsed[entry.key] = np.array(values, "float32" if kind == "float" else "int64")
        else:
            parsed[entry.key] = values[0] if len(values) == 1 else values
    return parsed


def assert_same_features(actual, expected):
    assert list(actual) == sorted(expected, key=str.encode)
    for name, values in expected.items():
        if isinstance(values, np.ndarray):
            assert_array_equal(actual[name], values, strict=True)
        else:
            assert actual[name] == values


examples = st.dictionaries(
    st.sampled_from("abc") | st.text(max_size=5),
    st.lists(st.binary(max_size=200), max_size=3).map(lambda v: v[0] if len(v) == 1 else v)
    | st.lists(st.floats(width=32), max_size=5).map(np.float32)
    | st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5).map(np.int64),
    max_size=5,
)


@given(examples)
def test_protobuf_and_einkorn_read_what_is_encoded(features):
    record = encode_example(features)
    assert_same_features(parse_with_protobuf(record), features)
    assert_same_features(ops.ParseExample().map(record), features)
    assert record == Example.FromString(record).SerializeToString() or "" in features


@given(examples, examples)
def test_joined_records_are_merged_and_the_last_value_counts(first, second):
    record = encode_example(first) + encode_example(second)
    assert_same_features(ops.ParseExample().map(record), first | second)


def field(number, *parts):
    payload = b"".join(parts)
    return bytes([number << 3 | 2, len(payload)]) + payload


def example_of(*feature):
    return field(1, field(1, field(2, *feature), field(1, b"x")))


UNUSUAL = {
    "no kind": example_of(),
    "unpacked integers": example_of(field(3, b"\x08\x01\x08\xac\x02", field(1, b"\x03\x04"))),
    "unpacked floats": example_of(field(2, b"\x0d", struct.pack("<f", 1.5), field(1, bytes(8)))),
    "two lists": example_of(field(1, field(1, b"a")), field(1, field(1, b"b"))),
    "two kinds": example_of(field(1, field(1, b"a")), field(3, b"\x08\x07")),
    "unknown fields": b"\x10\x05" + example_of(field(9, b"?"), field(3, b"\x10\x01\x08\x02")),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_encodings_are_read_as_protobuf_reads_them(name):
    assert_same_features(ops.ParseExample().map(UNUSUAL[name]), parse_with_protobuf(UNUSUAL[name]))


def test_a_damaged_record_is_corrupt_or_means_what_protobuf_says():
    record = encode_example({"bytes": [b"ab", b"c"], "floats": [1.0, 2.0], "ints": [1, -1, 300]})
    for size in range(1, len(record)):
        with pytest.raises(errors.CorruptDataError, match=r"^ParseExample: "):
            ops.ParseExample().map(record[:size])
    for at in range(len(record)):
        for bit in range(8):
            damaged = record[:at] + bytes([record[at] ^ 1 << bit]) + record[at + 1 :]
            try:
                expected = parse_with_protobuf(damaged)
            # The second is how protobuf refuses a key where it has no compiled module.
            except (DecodeError, UnicodeDecodeError):
                with pytest.raises(errors.CorruptDataError):
                    ops.ParseExample().map(damaged)
            else:
                assert_same_features(ops.ParseExample().map(damaged), expected)


def test_a_real_tfds_record_is_read_as_protobuf_reads_it(public_data):
    data = next((public_data / "octo").rglob("*.tfrecord-*")).read_bytes()
    record = data[12 : 12 + int.from_bytes(data[:8], "little")]
    features = ops.ParseExample().map(record)
    assert_same_features(features, parse_with_protobuf(record))
    assert features["steps/action"].shape == (70,)


RECORD = encode_example({"n": [1, 2, 3, 300], "label": 7, "x": 0.5, "text": "né", "raw": b"\xff"})


def test_features_choose_order_type_and_shape():
    parse = ops.ParseExample(
        {
            "text": str,
            "raw": (bytes, [-1]),
            "n": ("int16", (2, -1)),
            "label": (float, ()),
            "x": None,
        }
    )
    parsed = parse.map(RECORD)
    assert list(parsed) == ["text", "raw", "n", "label", "x"]
    assert (parsed["text"], parsed["raw"]) == ("né", [b"\xff"])
    assert_array_equal(parsed["n"], np.int16([[1, 2], [3, 300]]), strict=True)
    assert_array_equal(parsed["label"], np.float64(7), strict=True)
    assert_array_equal(parsed["x"], np.float32([0.5]), strict=True)
    assert ops.ParseExample(["raw"]).map(RECORD) == {"raw": b"\xff"}


@pytest.mark.parametrize(
    ("features", "error", "message"),
    [
        (["image"], errors.MissingKeyError, 'no feature "image".*"label"'),
        ({"n": "uint8"}, errors.OutOfRangeError, 'key "n": uint8 cannot hold 300'),
        ({"n": ("int64", ())}, errors.InvalidArgumentError, "4 values do not fit"),
        ({"x": "int64"}, errors.WrongTypeError, "holds floats"),
        ({"x": bytes}, errors.WrongTypeError, "holds floats"),
        ({"raw": "float32"}, errors.WrongTypeError, "holds bytes"),
        ({"raw": str}, errors.CorruptDataError, "not UTF-8"),
    ],
)
def test_a_record_that_does_not_fit_the_features_is_an_error(features, error, message):
    with pytest.raises(error, match=f"^ParseExample: .*{message}"):
        ops.ParseExample(features).map(RECORD)


def test_encode_example_takes_python_and_numpy_values():
    features = {
        "flag": True,
        "matrix": np.eye(2, dtype=np.uint8),
        "mixed": [1, 2.5],
        "nested": [[1], [2**64 - 1]],
        "words": np.array(["a", "é"]),
        "zeros": [b"a\0", bytearray(b"\0")],
    }
    expected = {
        "flag": np.int64([1]),
        "matrix": np.int64([1, 0, 0, 1]),
        "mixed": np.float32([1, 2.5]),
        "nested": np.int64([1, -1]),
        "words": [b"a", "é".encode()],
        "zeros": [b"a\0", b"\0"],
    }
    assert_same_features(parse_with_protobuf(encode_example(features)), expected)


@pytest.mark.parametrize("value", [None, [1, "a"], 2**64, 1j, {"a": 1}, [[1], [2, 3]]])
def test_encode_example_refuses_what_it_cannot_store(value):
    with pytest.raises(errors.WrongTypeError, match="'bad'"):
        encode_example({"bad": value})


@given(st.sampled_from(["uint8", "int16", "float32", "int64", "complex128"]), st.integers(0, 17))
def test_decode_raw_equals_frombuffer_wherever_the_bytes_lie(dtype, offset):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)
    record = encode_example({"a": bytes(offset), "b": array.tobytes()})
    decode = ops.Compose([ops.ParseExample(), ops.DecodeRaw(dtype, (2, -1, 4), key="b")])
    result = decode(record)["b"]
    assert_array_equal(result, array, strict=True)
    assert result.flags.aligned
    assert not result.flags.writeable


def test_decode_raw_refuses_the_wrong_number_of_bytes():
    with pytest.raises(errors.InvalidArgumentError, match="DecodeRaw: 5 bytes"):
        ops.DecodeRaw("int32").map(b"12345")
    with pytest.raises(
        errors.InvalidArgumentError, match=r"5 values do not fit the shape \(2, 2\)"
    ):
        ops.DecodeRaw("uint8", (2, 2)).map(b"12345")
