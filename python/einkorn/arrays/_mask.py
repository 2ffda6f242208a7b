"""The attribute `_FillValue`, as xarray has it in Zarr v3."""

import base64
import struct
from typing import Any

import numpy as np


def encode_mask(value: np.ndarray) -> Any:
    if value.dtype.kind == "c":
        return [encode_mask(value.real), encode_mask(value.imag)]
    if value.dtype.kind in "biu":
        return value.item()
    return base64.b64encode(struct.pack("<d", float(value))).decode()


def decode_mask(value: Any) -> Any:
    if isinstance(value, list):
        return complex(*map(decode_mask, value))
    if isinstance(value, str):
        return struct.unpack("<d", base64.b64decode(value, validate=True))[0]
    return value
