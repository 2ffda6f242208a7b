"""Views give what TensorStore's give."""

import asyncio
import pickle

import numpy as np
import pytest
import tensorstore

import einkorn.arrays as ours
from einkorn import errors

DATA = np.random.default_rng(0).integers(-9, 9, [7, 11, 5])


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32", "bool"])
@pytest.mark.parametrize("method", ["stride", "mean", "min", "max", "median", "mode"])
def test_downsample(method, dtype):
    got, expected = (
        ts.downsample(ts.array(DATA.astype(dtype)).translate_to[-3, 1, 0], [2, 3, 1], method)
        for ts in (ours, tensorstore)
    )
    assert repr(got.domain) == repr(expected.domain)
    for view in [got, pickle.loads(pickle.dumps(got)), ours.open(got.spec()).result()]:
        np.testing.assert_array_equal(view, expected, strict=True)
    np.testing.assert_array_equal(got[[1, 0], 2:], expected[[1, 0], 2:])


SMALL_FLOATS = [name for name in ours.__all__ if name.startswith(("float8", "bfloat", "float16"))]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_convert_as_numpys_do(name):
    dtype = ours.dtype(name).numpy_dtype
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    wide = every.astype(np.float32)
    np.testing.assert_array_equal(ours.array(every).astype("float32"), wide)
    between = np.concatenate([wide, wide[:-1] / 2 + wide[1:] / 2, wide * 1.01, wide * 0.7])
    # The one format with no zero has no agreed rounding below its smallest normal value.
    between = between[~(np.abs(between) < 2e-38)] if name == "float8_e8m0fnu" else between
    got = ours.array(between).astype(name).read().result()
    np.testing.assert_array_equal(got.astype(np.float32), between.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64"])
def test_cast(dtype):
    data = np.abs(DATA * 1.5)
    view = ours.array(data).astype(dtype)
    np.testing.assert_array_equal(view, tensorstore.array(data).astype(dtype), strict=True)
    view[1] = 1
    assert np.all(data[1] == 1) and view.base.dtype == "float64"


@pytest.mark.parametrize(
    "expression",
    [
        "ts.stack([a, b], 1)",
        "ts.stack([a, b], -1)",
        "ts.concat([a[2:], b[:3]], 0)",
        "ts.overlay([a, b[1:3, 4:9]])",
    ],
)
def test_layers(expression):
    def result(ts):
        a, b = DATA.copy(), DATA * 10
        joined = eval(expression, {"ts": ts, "a": ts.array(a), "b": ts.array(b)})
        before = np.array(joined), np.array(joined[[6, 2, 3], ::-2])
        joined[2:7:2] = 1
        joined[[5, 3], 1] = 2
        return repr(joined.domain), before, a, b

    np.testing.assert_equal(result(ours), result(tensorstore))


def test_a_gap_between_layers_is_an_error():
    joined = ours.overlay([ours.array([1]), ours.array([2]).translate_to[2]])
    assert np.array(joined[::2]).tolist() == [1, 2]
    with pytest.raises(errors.OutOfRangeError, match="no layer"):
        joined.read().result()


def test_virtual_chunked():
    backing = ours.array(DATA.copy())
    options = {
        "dtype": DATA.dtype,
        "shape": DATA.shape,
        "chunk_layout": ours.ChunkLayout(chunk_shape=[3, 4, 2]),
    }

    def read(domain, chunk, _):
        chunk[...] = backing[domain].read().result()

    async def write(domain, chunk, _):
        await asyncio.sleep(0)
        await backing[domain].write(chunk)

    async def use():
        array = ours.virtual_chunked(read, write, **options)
        await array[1:6, 2].write(99)
        return await array.read()

    expected = DATA.copy()
    expected[1:6, 2] = 99
    np.testing.assert_array_equal(asyncio.run(use()), expected)
    with pytest.raises(ZeroDivisionError):
        ours.virtual_chunked(lambda *_: 1 / 0, **options).read().result()
