"""Chunked N-dimensional arrays in Zarr, N5 and Neuroglancer precomputed, with TensorStore's names.

>>> import einkorn.arrays as ts
>>> a = ts.open("memory://|zarr3:", create=True, dtype=ts.uint8, shape=[100, 100]).result()
>>> a[:2, :2].write(7).result()
>>> a[0, :3].read().result()
array([7, 7, 0], dtype=uint8)
"""

from einkorn.arrays._annotations import (
    DimSelectionLike,
    DownsampleMethod,
    DTypeLike,
    FutureLike,
    NumpyIndexingSpec,
    NumpyIndexTerm,
    RecheckCacheOption,
)
from einkorn.arrays._array import TensorStore, open
from einkorn.arrays._batch import Batch
from einkorn.arrays._chunk_functions import (
    VirtualChunkedReadParameters,
    VirtualChunkedWriteParameters,
)
from einkorn.arrays._context import Context
from einkorn.arrays._copy import copy
from einkorn.arrays._dim import Dim, inf
from einkorn.arrays._dim_expression import DimExpression, DimSelection, d
from einkorn.arrays._dtype import dtype
from einkorn.arrays._future import Future, Promise, WriteFutures
from einkorn.arrays._group import Group, open_group
from einkorn.arrays._images.multiscale import Multiscale, open_multiscale
from einkorn.arrays._images.tiff import open_tiff
from einkorn.arrays._images.writer import write_multiscale
from einkorn.arrays._index import Indexable, IndexDomain, IndexTransform
from einkorn.arrays._kvstore import KvStore
from einkorn.arrays._layout import ChunkLayout
from einkorn.arrays._metrics import experimental_collect_matching_metrics
from einkorn.arrays._output_map import OutputIndexMap, OutputIndexMaps, OutputIndexMethod
from einkorn.arrays._schema import CodecSpec, Schema, Unit
from einkorn.arrays._spec import OpenMode, Spec
from einkorn.arrays._transaction import Transaction, transact
from einkorn.arrays._views import (
    array,
    cast,
    concat,
    downsample,
    overlay,
    stack,
    virtual_chunked,
)

newaxis = None

bool = dtype("bool")
int2 = dtype("int2")
int4 = dtype("int4")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float16 = dtype("float16")
float32 = dtype("float32")
float64 = dtype("float64")
complex64 = dtype("complex64")
complex128 = dtype("complex128")
bfloat16 = dtype("bfloat16")
float4_e2m1fn = dtype("float4_e2m1fn")
float8_e3m4 = dtype("float8_e3m4")
float8_e4m3fn = dtype("float8_e4m3fn")
float8_e4m3fnuz = dtype("float8_e4m3fnuz")
float8_e4m3b11fnuz = dtype("float8_e4m3b11fnuz")
float8_e5m2 = dtype("float8_e5m2")
float8_e5m2fnuz = dtype("float8_e5m2fnuz")
float8_e8m0fnu = dtype("float8_e8m0fnu")
char = dtype("char")
byte = dtype("byte")
string = dtype("string")
ustring = dtype("ustring")
json = dtype("json")


def __getattr__(name: str) -> object:
    left_out = ("ocdbt", "parse_tensorstore_flags")
    if name in left_out or name.startswith("experimental_"):
        raise AttributeError(f"TensorStore's {name} is not supported by einkorn")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Batch",
    "ChunkLayout",
    "CodecSpec",
    "Context",
    "DTypeLike",
    "Dim",
    "DimExpression",
    "DimSelection",
    "DimSelectionLike",
    "DownsampleMethod",
    "Future",
    "FutureLike",
    "Group",
    "IndexDomain",
    "IndexTransform",
    "Indexable",
    "KvStore",
    "Multiscale",
    "NumpyIndexTerm",
    "NumpyIndexingSpec",
    "OpenMode",
    "OutputIndexMap",
    "OutputIndexMaps",
    "OutputIndexMethod",
    "Promise",
    "RecheckCacheOption",
    "Schema",
    "Spec",
    "TensorStore",
    "Transaction",
    "Unit",
    "VirtualChunkedReadParameters",
    "VirtualChunkedWriteParameters",
    "WriteFutures",
    "array",
    "bfloat16",
    "bool",
    "byte",
    "cast",
    "char",
    "complex64",
    "complex128",
    "concat",
    "copy",
    "d",
    "downsample",
    "dtype",
    "experimental_collect_matching_metrics",
    "float4_e2m1fn",
    "float8_e3m4",
    "float8_e4m3b11fnuz",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "float64",
    "inf",
    "int2",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "json",
    "newaxis",
    "open",
    "open_group",
    "open_multiscale",
    "open_tiff",
    "overlay",
    "stack",
    "string",
    "transact",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "ustring",
    "virtual_chunked",
    "write_multiscale",
]
