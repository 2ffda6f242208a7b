"""Each library reads and updates what the other wrote."""

import gzip
import hashlib
import json

import numcodecs
import numpy as np
import pytest
import tensorstore
import zarr
import zarr.codecs.numcodecs
from PIL import Image
from support.stored_arrays import files_in

import einkorn.arrays as ours
from einkorn import errors

SHAPE = [13, 10, 9, 1]
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
TRANSPOSE = {"name": "transpose", "configuration": {"order": [2, 0, 3, 1]}}


def shard(shape, codecs, **options):
    return {
        "name": "sharding_indexed",
        "configuration": {"chunk_shape": shape, "codecs": codecs, **options},
    }


def zarr3(*codecs, **metadata):
    grid = {"name": "regular", "configuration": {"chunk_shape": [4, 8, 6, 1]}}
    return {"driver": "zarr3", "metadata": {"chunk_grid": grid, "codecs": list(codecs), **metadata}}


def zarr2(compressor, **metadata):
    return {
        "driver": "zarr",
        "metadata": {"chunks": [4, 8, 6, 1], "compressor": compressor, **metadata},
    }


def n5(kind, **options):
    return {
        "driver": "n5",
        "metadata": {"blockSize": [4, 8, 6, 1], "compression": {"type": kind, **options}},
    }


def precomputed(encoding, **scale):
    scale = {"chunk_size": [4, 8, 6], "encoding": encoding, **scale}
    return {"driver": "neuroglancer_precomputed", "scale_metadata": scale}


def sharding(hash, encoding):
    bits = {"preshift_bits": 1, "minishard_bits": 1, "shard_bits": 2}
    encodings = {"data_encoding": encoding, "minishard_index_encoding": encoding}
    return {"@type": "neuroglancer_uint64_sharded_v1", "hash": hash, **bits, **encodings}


FIELDS = [{"name": "a", "data_type": "int16"}, {"name": "b", "data_type": "float32"}]
STRUCT = {"name": "struct", "configuration": {"fields": FIELDS}}
STRUCT_FILL = {"a": 258, "b": 2.5}
DTYPES = ["bool", "int8", "uint64", "float16", "float64", "complex64", "bfloat16", "float8_e4m3fn"]
CASES = [
    *((zarr3("zstd"), dtype) for dtype in DTYPES),
    *((zarr2({"id": "blosc"}), dtype) for dtype in DTYPES),
    (
        zarr3(TRANSPOSE, BIG, "gzip", "crc32c", data_type="complex128", fill_value=[1, 2]),
        "complex128",
    ),
    (
        zarr3("blosc", chunk_key_encoding={"name": "v2"}, data_type="float32", fill_value="NaN"),
        "float32",
    ),
    (zarr3(shard([2, 4, 3, 1], ["zstd"]), data_type="int32", fill_value=5), "int32"),
    (zarr3(shard([2, 4, 3, 1], [TRANSPOSE, BIG], index_location="start")), "uint16"),
    (zarr3(TRANSPOSE, shard([3, 2, 1, 4], ["gzip"])), "uint16"),
    (zarr3(shard([2, 8, 6, 1], [shard([1, 4, 3, 1], ["zstd"])])), "int16"),
    *((zarr2({"id": name}), "int32") for name in ["zlib", "gzip", "bz2", "zstd"]),
    (zarr2(None, order="F", dtype=">f4", dimension_separator="/", fill_value=2.5), "float32"),
    ({**zarr2(None, dtype=[["a", "<i2"], ["b", ">u4"]]), "field": "b"}, "uint32"),
    *(
        ({**zarr3(*codecs, data_type=STRUCT, fill_value=STRUCT_FILL), "field": "b"}, "float32")
        for codecs in [[], [BIG, "zstd"], [shard([2, 4, 3, 1], [BIG])]]
    ),
    *((n5(name), "uint16") for name in ["raw", "gzip", "bzip2", "xz", "zstd"]),
    (n5("gzip", useZlib=True), "float64"),
    (n5("blosc", cname="zstd", clevel=1, shuffle=2), "uint8"),
    (precomputed("raw"), "float32"),
    (precomputed("png", png_level=1), "uint16"),
    (
        precomputed("compressed_segmentation", compressed_segmentation_block_size=[3, 4, 4]),
        "uint64",
    ),
    (precomputed("raw", sharding=sharding("identity", "raw")), "uint8"),
    (precomputed("raw", sharding=sharding("murmurhash3_x86_128", "gzip")), "uint32"),
]


@pytest.mark.parametrize(("spec", "dtype"), CASES, ids=range(len(CASES)))
@pytest.mark.parametrize("creator", [ours, tensorstore], ids=["ours", "theirs"])
def test_with_tensorstore(tmp_path, spec, dtype, creator):
    spec = {**spec, "kvstore": f"file://{tmp_path}", "context": {"file_io_sync": False}}
    creator.open(spec, create=True, dtype=getattr(creator, dtype), shape=SHAPE).result()
    arrays = [ts.open({**spec, "dtype": dtype}).result() for ts in (ours, tensorstore)]
    expected = arrays[1].read().result()
    rng = np.random.default_rng(0)
    for i, region in enumerate([np.s_[1:12, 2:], np.s_[3:, :9, 2:7], np.s_[::3, 1], np.s_[:8]]):
        values = rng.integers(0, 100, expected[region].shape).astype(expected.dtype)
        arrays[i % 2][region] = expected[region] = values
        for array in arrays:
            np.testing.assert_array_equal(array.read().result(), expected, strict=True)
    np.testing.assert_array_equal(arrays[0].read(order="F").result(), expected)


@pytest.mark.parametrize("driver", ["zarr", "zarr3", "n5", "neuroglancer_precomputed"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"chunk_shape": [64, 32, 0, 2]},
        {"chunk_elements": 5000, "chunk_aspect_ratio": [1, 2, 1, 0]},
    ],
)
def test_new_arrays_get_tensorstores_metadata(driver, layout):
    def describe(ts):
        options = {
            "dtype": ts.uint16,
            "shape": [1000, 2000, 30, 2],
            "chunk_layout": ts.ChunkLayout(**layout),
        }
        view = ts.open({"driver": driver, "kvstore": "memory://"}, create=True, **options).result()[
            3:90:2, 4
        ]
        return repr(view.spec()), repr(view.schema), view.spec(minimal_spec=True).to_json()

    assert describe(ours) == describe(tensorstore)


@pytest.mark.parametrize(
    "layout",
    [
        {"write_chunk_shape": [2048, 2048]},
        {"read_chunk_shape": [64, 64]},
        {"read_chunk_elements": 10**4, "write_chunk_elements": 10**6},
        {"write_chunk_elements": 10**7},
    ],
)
def test_shards_are_chosen_as_tensorstore_chooses_them(layout):
    def choose(ts):
        options = {
            "dtype": "int32",
            "shape": [5000, 5000],
            "chunk_layout": ts.ChunkLayout(**layout),
        }
        return ts.open("memory://|zarr3:", create=True, **options).result().chunk_layout.to_json()

    assert choose(ours) == choose(tensorstore)


def test_jpeg_volumes(tmp_path):
    data = np.indices([20, 16, 8, 3]).sum(0).astype(np.uint8) * 4
    spec = {**precomputed("jpeg", jpeg_quality=95), "kvstore": f"file://{tmp_path}"}
    array = ours.open(spec, create=True, dtype="uint8", shape=data.shape).result()
    array.write(data).result()
    theirs = tensorstore.open(spec).result().read().result().astype(int)
    assert np.abs(theirs - data).max() < 12
    assert np.abs(theirs - array.read().result()).max() <= 2


def test_n5_lz4_and_gzipped_volume_chunks(tmp_path):
    data = np.arange(1170, dtype=np.uint32).reshape(SHAPE)
    for name, spec in [("n5", n5("lz4", blockSize=128)), ("volume", precomputed("raw"))]:
        array = ours.open(
            spec, kvstore=tmp_path / name, create=True, dtype="uint32", shape=SHAPE
        ).result()
        array.write(data).result()
        for path in list(tmp_path.glob("volume/1_1_1/*")):
            path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
        array[1, 1, 1] = data[1, 1, 1] = 7
        np.testing.assert_array_equal(array, data)


TEXT = np.array(["", "a", "émmer", "x" * 5, "d", "e"])
ZARR_PYTHON = [
    (
        2,
        np.arange(6.0) ** 2,
        {
            "filters": [numcodecs.Delta("<f8"), numcodecs.Shuffle(8)],
            "compressors": numcodecs.LZMA(),
        },
    ),
    (
        2,
        np.arange(6) * 9,
        {
            "filters": [numcodecs.Delta("<i8", "<i2"), numcodecs.CRC32()],
            "compressors": numcodecs.LZ4(),
        },
    ),
    *(
        (version, data, {})
        for version in (2, 3)
        for data in [
            TEXT,
            TEXT.astype("T"),
            np.arange(6).astype("M8[s]"),
            np.arange(6).astype("m8[10ms]"),
        ]
    ),
    (3, TEXT.astype("T"), {"shards": (8,)}),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "data", "options"), ZARR_PYTHON, ids=range(len(ZARR_PYTHON)))
def test_with_zarr_python(tmp_path, version, data, options):
    theirs = zarr.create_array(
        tmp_path / "a", data=data, chunks=(4,), zarr_format=version, **options
    )
    array = ours.open(tmp_path / "a").result()
    assert array.read().result().tolist() == data.tolist()
    array[1:5] = data[2:]
    assert theirs[:].tolist() == [*data[:1].tolist(), *data[2:].tolist(), *data[5:].tolist()]
    url = f"file://{tmp_path}/b|zarr{version}:"
    ours.open(url, create=True, dtype=array.dtype, shape=[6]).result().write(data).result()
    assert zarr.open_array(tmp_path / "b")[:].tolist() == data.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "name", "parameters"),
    [
        ("<f8", "FixedScaleOffset", {"offset": 10, "scale": 3.3, "dtype": "<f8", "astype": "<i2"}),
        (
            "<f4",
            "FixedScaleOffset",
            {"offset": -70.1, "scale": 0.7, "dtype": "<f4", "astype": "u1"},
        ),
        ("<f8", "Quantize", {"digits": 2, "dtype": "<f8"}),
        ("<f4", "BitRound", {"keepbits": 7}),
        ("<f8", "AsType", {"encode_dtype": "<f4", "decode_dtype": "<f8"}),
        ("<i4", "Delta", {"dtype": "<i4"}),
        ("?", "PackBits", {}),
    ],
)
def test_filters_store_what_zarr_python_stores(tmp_path, version, dtype, name, parameters):
    data = np.random.default_rng(0).integers(-2, 3, 42) * np.linspace(1, 30, 42)
    data = data.astype(dtype)
    codec = getattr(numcodecs if version == 2 else zarr.codecs.numcodecs, name)(**parameters)
    options = {"chunks": (21,), "zarr_format": version, "filters": [codec], "compressors": None}
    theirs = zarr.create_array(tmp_path, data=data, **options)
    before = files_in(tmp_path)
    array = ours.open(tmp_path).result()
    np.testing.assert_array_equal(array, theirs[:], strict=True)
    array.write(data[::-1]).result()
    assert files_in(tmp_path) != before
    array.write(data).result()
    assert files_in(tmp_path) == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_a_field_of_nested_records(tmp_path, version):
    dtype = np.dtype([("a", "<i2"), ("b", [("x", "<f4"), ("y", "u1")])])
    data = np.array([(i, (i / 2, 3 * i)) for i in range(5)], dtype)
    if version == 3:
        zarr.create_array(tmp_path, data=data, chunks=(5,), compressors=None)
    else:
        metadata = {"dtype": dtype.descr, "shape": [5], "chunks": [5], "zarr_format": 2}
        (tmp_path / ".zarray").write_text(json.dumps(metadata))
        (tmp_path / "0").write_bytes(data.tobytes())
    spec = {"driver": f"zarr{version}", "kvstore": f"file://{tmp_path}"}
    with pytest.raises(errors.InvalidArgumentError, match=r'"a" "b\.x" "b\.y"'):
        ours.open(spec).result()
    field = ours.open({**spec, "field": "b.x"}).result()
    np.testing.assert_array_equal(field, data["b"]["x"])
    field[1] = data["b"]["x"][1] = 9
    raw = ours.open({**spec, "open_as_void": True}).result().read().result()
    assert (
        raw.tobytes()
        == data.tobytes()
        == (tmp_path / ("0" if version == 2 else "c/0")).read_bytes()
    )


def test_writing_one_field_leaves_the_fill_value_in_the_others(tmp_path):
    spec = {**zarr3(BIG, data_type=STRUCT, fill_value=STRUCT_FILL), "kvstore": f"file://{tmp_path}"}
    ours.open({**spec, "field": "b"}, create=True, shape=SHAPE).result().write(1).result()
    np.testing.assert_array_equal(tensorstore.open({**spec, "field": "a"}).result(), 258)


def test_n5_strings_and_blocks_that_state_their_length(tmp_path):
    def open_with(data_type, block):
        metadata = {"dimensions": [3], "blockSize": [3], "compression": {"type": "raw"}}
        (tmp_path / "attributes.json").write_text(json.dumps(metadata | {"dataType": data_type}))
        (tmp_path / "0").write_bytes(bytes.fromhex("0001 0001 00000002" + block))
        return ours.open(tmp_path).result()

    assert np.array(open_with("uint16", "00000002 0001 0102")).tolist() == [1, 258, 0]
    with pytest.raises(errors.CorruptDataError, match="too few"):
        open_with("string", "00000002 6100").read().result()
    array = open_with("string", "00000005 6100 c3a900")
    assert np.array(array).tolist() == ["a", "é", ""]
    array[2] = "b"
    assert (tmp_path / "0").read_bytes() == bytes.fromhex(
        "00010001 00000003 00000007 6100c3a9006200"
    )


@pytest.mark.parametrize("name", ["zstd", "gzip", "bz2", "lz4", "blosc"])
def test_a_decompression_bomb_is_refused(tmp_path, name):
    array = ours.open(zarr2({"id": name}), kvstore=tmp_path, create=True, dtype="u1", shape=SHAPE)
    array = array.result()
    (tmp_path / "0.0.0.0").write_bytes(numcodecs.get_codec({"id": name}).encode(bytes(1 << 22)))
    with pytest.raises(errors.CorruptDataError, match=r"0\.0\.0\.0"):
        array.read().result()


def test_constraints_on_an_indexed_spec_reach_the_stored_array():
    def create(ts):
        spec = ts.Spec({"driver": "zarr3", "kvstore": "memory://"})
        spec.update(dtype=ts.uint8, shape=[30, 40, 50])
        spec = spec[:, 3].T.translate_by[5]
        spec.update(chunk_layout=ts.ChunkLayout(chunk_shape=[7, 9]), dimension_units=["4nm", "s"])
        return json.loads(ts.open(spec, create=True).result().kvstore["zarr.json"])

    assert create(ours) == create(tensorstore)


def test_public_zarr_arrays(public_data):
    lines = (public_data / "EXPECTED_ZARR.jsonl").read_text().splitlines()
    wrong = []
    for expected in map(json.loads, lines):
        try:
            data = ours.open(public_data / expected["path"], read=True).result().read().result()
        except errors.Error as error:
            wrong.append(str(error))
            continue
        if "sha256" in expected:
            right = hashlib.sha256(data.tobytes()).hexdigest() == expected["sha256"]
        else:
            if data.dtype.kind == "S":
                data = data.view(f"S{data.shape[-1]}")[..., 0]
            values = [v.hex() if expected.get("hex") else v for v in data.ravel().tolist()]
            right = values == expected["values"]
        if not right or list(data.shape[: len(expected["shape"])]) != expected["shape"]:
            wrong.append((expected, data.dtype, data.shape))
    assert (len(lines), wrong) == (131, [])


def test_public_n5_and_precomputed(public_data):
    volumes = [path.parent for path in public_data.rglob("info")]
    datasets = [
        p.parent for p in public_data.rglob("attributes.json") if "dimensions" in p.read_text()
    ]
    assert len(volumes) >= 8 and len(datasets) >= 8
    for path in volumes + datasets:
        array = ours.open(path, read=True).result()
        if path.is_relative_to(public_data / "n5"):
            i, j = np.indices([7, 5])
            np.testing.assert_array_equal(array, (i >= 5) + 2 * (j >= 4))
        elif path.is_relative_to(public_data / "zarr_implementations"):
            image = Image.open(
                next((public_data / "zarr_implementations").rglob("reference_image.png"))
            )
            np.testing.assert_array_equal(array.T, image)
        elif path.is_relative_to(public_data / "neuroglancer"):
            assert array[array.origin].read().result() == 0
        else:
            theirs = tensorstore.open(f"file://{path}").result()
            assert repr(array.domain) == repr(theirs.domain)
            np.testing.assert_allclose(
                np.int64(array), np.int64(theirs), 0, 2 * ("jpeg" in path.name)
            )


@pytest.mark.parametrize(
    "case",
    [
        zarr3("zstd"),
        zarr3(),
        zarr3(shard([2, 4, 3, 1], [])),
        n5("gzip"),
        precomputed("png"),
        precomputed("raw", sharding=sharding("identity", "gzip")),
    ],
)
def test_a_damaged_chunk_is_an_error_and_can_be_overwritten(tmp_path, case):
    array = ours.open(case, kvstore=tmp_path, create=True, dtype="uint8", shape=SHAPE).result()
    array.write(1).result()
    chunks = [path for path in tmp_path.glob("*/**/*") if path.is_file()]
    for path in chunks:
        path.write_bytes(path.read_bytes()[:-1][:20])
    for operation in [array.read, lambda: array[0, 0, 0].write(2)]:
        with pytest.raises(errors.CorruptDataError) as caught:
            operation().result()
        assert any(str(path) in str(caught.value) for path in chunks)
    array.write(3).result()
    np.testing.assert_array_equal(array, 3)


def test_odd_and_bad_metadata(tmp_path):
    ours.open(zarr3(), kvstore=tmp_path, create=True, dtype="float32", shape=SHAPE).result()
    good = json.loads((tmp_path / "zarr.json").read_text())

    def open_with(**changes):
        (tmp_path / "zarr.json").write_text("\ufeff" + json.dumps(good | changes))
        return ours.open(tmp_path).result()

    array = open_with(fill_value=np.nan, attributes={"a": -np.inf, "b": "NaN"}, note="hi")
    assert np.isnan(array).all() and array.attrs == {"a": -np.inf, "b": "NaN"}
    with pytest.raises(errors.UnsupportedError, match="wavelet"):
        open_with(codecs=["bytes", "wavelet"])
    with pytest.raises(errors.UnsupportedError, match="offsets"):
        open_with(offsets={"name": "x"})
    with pytest.raises(errors.LimitExceededError):
        open_with(chunk_grid={"name": "regular", "configuration": {"chunk_shape": [10**5] * 4}})
    with pytest.raises(errors.LimitExceededError):
        open_with(shape=[10**4] * 4).read().result()
    (tmp_path / "zarr.json").write_text("<html>")
    with pytest.raises(errors.CorruptDataError, match=r"zarr\.json"):
        ours.open(tmp_path).result()


@pytest.mark.parametrize("shard", [[64, 64, 32], [64, 64, 64], [112, 80, 32], [128, 128, 128]])
def test_a_precomputed_shard_may_overhang_the_volume(shard):
    def create(shape):
        layout = ours.ChunkLayout(read_chunk_shape=[16, 16, 16, 1], write_chunk_shape=shape)
        spec = {"driver": "neuroglancer_precomputed", "kvstore": "memory://"}
        return ours.open(
            spec, create=True, dtype="uint8", shape=[100, 70, 30, 1], chunk_layout=layout
        ).result()

    made = create([*shard, 1])
    expected = tuple(map(min, [*shard, 1], [112, 80, 32, 1]))
    assert made.chunk_layout.write_chunk.shape == expected
    theirs = tensorstore.open(made.spec().to_json(), create=True).result()
    assert theirs.chunk_layout.write_chunk.shape == expected
    with pytest.raises(errors.InvalidArgumentError, match="both"):
        create([48, 64, 64, 1])


@pytest.mark.parametrize("fill", [np.array([b"a", b"", b"\xff"], "S1"), b"a\0\xff"])
def test_a_fill_value_of_chars_survives_an_update(fill):
    spec = ours.Spec({"driver": "zarr", "dtype": "char", "metadata": {"dtype": "|S3"}})
    spec.update(shape=[2, 3], fill_value=fill, kvstore="memory://")
    assert spec.fill_value.tobytes() == b"a\0\xff"
    assert ours.open(spec, create=True).result().read().result().tobytes() == b"a\0\xff" * 2


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">f4", "<f8"])
@pytest.mark.parametrize("has_checksum", [False, True])
def test_netcdfs_shuffle_of_size_0_goes_by_the_size_of_an_element(tmp_path, dtype, has_checksum):
    data = np.random.default_rng(0).integers(200, size=24).astype(dtype)
    checked = numcodecs.Fletcher32().encode(data) if has_checksum else data.tobytes()
    whole = len(checked) // data.itemsize * data.itemsize
    shuffled = bytes(numcodecs.Shuffle(data.itemsize).encode(checked[:whole])) + checked[whole:]
    (tmp_path / "0").write_bytes(shuffled)
    filters = [{"id": "fletcher32"}] * has_checksum + [{"id": "shuffle", "elementsize": 0}]
    metadata = {"shape": [24], "chunks": [24], "dtype": data.dtype.str, "filters": filters}
    spec = {"driver": "zarr", "kvstore": str(tmp_path), "metadata": metadata | {"compressor": None}}
    array = ours.open(spec, create=True).result()
    np.testing.assert_array_equal(array, data)
    array.write(data).result()
    assert (tmp_path / "0").read_bytes() == shuffled
