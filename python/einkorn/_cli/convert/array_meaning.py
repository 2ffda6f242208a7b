"""What an array's metadata means besides its elements, said again in another format's words."""

import base64
import contextlib
import dataclasses
import struct
from typing import Any

import numpy as np

from einkorn._cli.convert.formats import OWN_FILES, PRECOMPUTED
from einkorn._cli.info import attributes_of
from einkorn.arrays._mask import decode_mask, encode_mask

_ZARR = ("zarr", "zarr3")
_NAMES, _MASK = "_ARRAY_DIMENSIONS", "_FillValue"
N5_MEMBERS = ("dimensions", "blockSize", "dataType", "compression", "compressionType")
# What decides how a chunk is stored and named, but for its shape and its codecs.
_KEPT_IN_ONE_VERSION = {
    "zarr": ("dtype", "order", "dimension_separator", "fill_value"),
    "zarr3": ("data_type", "chunk_key_encoding", "fill_value"),
}
_ZARR3_BYTES = {"char": "null_terminated_bytes", "byte": "raw_bytes"}


@dataclasses.dataclass
class Meaning:
    """`metadata` and `fill_value` are for the target's spec. `losses` is what it cannot hold."""

    names: list[str | None] | None
    attributes: dict[str, Any]
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    fill_value: Any = None
    losses: list[str] = dataclasses.field(default_factory=list)


def stored_form(array: Any) -> tuple[str, dict[str, Any]]:
    """The format and the metadata, unless it is a view that shows them otherwise."""
    if array.kvstore is None or array.base is not None:
        return "", {}
    spec = array.spec().to_json()
    if "output" in spec.get("transform", {}) or spec.get("field") or spec.get("open_as_void"):
        return "", {}
    return (spec["driver"], spec.get("metadata", {})) if spec["driver"] in OWN_FILES else ("", {})


def _take_names(array: Any, form: str, own: Any, attributes: dict[str, Any]) -> Any:
    rank = len(own.get("shape", array.shape))
    stored = own.get("dimension_names", None if rank else []) if form == "zarr3" else None
    key = "axes" if form == "n5" else _NAMES
    given = attributes.get(key)
    if form != "zarr3" and isinstance(given, list) and (len(given) == rank or not form):
        del attributes[key]
        stored = given if form else None
    if stored is None and any(array.domain.labels):
        return [label or None for label in array.domain.labels[:rank]]
    return stored


def other_attributes(source: Any) -> dict[str, Any]:
    """Those that do not name the dimensions or give their units."""
    form, own = stored_form(source)
    attributes = dict(attributes_of(source).get("attributes", {}))
    _take_names(source, form, own, attributes)
    left_out = ("n5", "units", "resolution") if form == "n5" else ("dimension_units",)
    return {name: value for name, value in attributes.items() if name not in left_out}


def _move_mask(source: Any, form: str, driver: str, meaning: Meaning) -> None:
    """For xarray, the mask is the fill value in Zarr v2, and an attribute in any other format."""
    dtype, mask = source.dtype.numpy_dtype, source.fill_value if form == "zarr" else None
    if mask is None and _MASK in meaning.attributes:
        with contextlib.suppress(ValueError, TypeError, OverflowError, struct.error):
            given = decode_mask(meaning.attributes[_MASK])
            # A value that no element can have masks nothing, and stays an attribute.
            if dtype.kind not in "biu" or np.asarray(given, dtype) == given:
                mask = None if given is None else np.asarray(given, dtype)
    if driver == "zarr":
        meaning.fill_value = mask
        if mask is not None:
            del meaning.attributes[_MASK]
    elif mask is not None:
        meaning.attributes[_MASK] = encode_mask(mask)


def _drop_text_mask(source: Any, driver: str, meaning: Meaning) -> None:
    """xarray also masks a string that is Zarr v2's fill value, and none in other formats."""
    if driver == "zarr":
        meaning.fill_value = meaning.metadata["fill_value"] = None
    elif source.fill_value is not None and any(map(bool, source.fill_value.flat)):
        meaning.losses.append("the mask that is the fill_value")


def _fixed_length_bytes(source: Any, driver: str) -> dict[str, Any]:
    """The last dimension is their length."""
    kind, length = source.dtype.name, source.shape[-1]
    fill = b"" if source.fill_value is None else source.fill_value.tobytes()
    text = base64.b64encode(fill.rstrip(b"\0") if kind == "char" else fill.ljust(length, b"\0"))
    if driver == "zarr":
        return {"dtype": f"|{'S' if kind == 'char' else 'V'}{length}", "fill_value": text.decode()}
    data_type = {"name": _ZARR3_BYTES[kind], "configuration": {"length_bytes": length}}
    return {"data_type": data_type, "fill_value": text.decode()}


def _is_record(own: dict[str, Any]) -> bool:
    data_type = own.get("data_type")
    name = data_type.get("name") if isinstance(data_type, dict) else None
    return isinstance(own.get("dtype"), list) or name in ("struct", "structured")


def translate(source: Any, driver: str, axes: list[str] | None = None) -> Meaning:
    """`axes` are those of the OME image that the array is a level of."""
    form, own = stored_form(source)
    attributes = dict(attributes_of(source).get("attributes", {}))
    meaning = Meaning(_take_names(source, form, own, attributes), attributes)
    if driver in _ZARR and form == driver:
        meaning.metadata = {key: own[key] for key in _KEPT_IN_ONE_VERSION[driver] if key in own}
        return meaning
    if form == "n5" and driver != "n5":
        attributes.pop("n5", None)  # The format's version.
    if _is_record(own):
        meaning.losses.append("the name of the record's field")
    is_number = source.dtype.numpy_dtype.kind in "biufc" or "float" in source.dtype.name
    is_text = source.dtype.numpy_dtype.kind in "OSU"
    if source.dtype.name in _ZARR3_BYTES and driver in _ZARR and source.rank:
        meaning.metadata = _fixed_length_bytes(source, driver)
    elif driver in _ZARR:
        meaning.fill_value = source.fill_value
    if axes is not None:
        meaning.names = list(axes) if len(axes) == source.rank else meaning.names
        meaning.metadata |= {"dimension_separator": "/"} if driver == "zarr" else {}
    elif meaning.names is not None and is_number and "zarr" in (form, driver):
        _move_mask(source, form, driver, meaning)
    elif meaning.names is not None and is_text and "zarr" in (form, driver):
        _drop_text_mask(source, driver, meaning)
    if (
        driver == "zarr"
        and form not in ("zarr3", "n5")
        and axes is None
        and any(source.dimension_units)
    ):
        attributes["dimension_units"] = [unit and str(unit) for unit in source.dimension_units]
    if driver == PRECOMPUTED and any(source.dimension_units):
        for name in ("units", "resolution") if form == "n5" else ("dimension_units",):
            attributes.pop(name, None)
    for name in [name for name in attributes if driver == PRECOMPUTED or name in N5_MEMBERS]:
        if driver in (PRECOMPUTED, "n5"):
            meaning.losses.append(f"the attribute {name}")
            del attributes[name]
    return meaning


def add_to_documents(meaning: Meaning, driver: str, document: Any) -> dict[str, Any]:
    """Returns the array's files of metadata. `document` is the one that it was made with."""
    names, attributes = meaning.names, meaning.attributes
    if driver == "zarr":
        attributes = attributes if names is None else attributes | {_NAMES: names}
        return {".zarray": document} | ({".zattrs": attributes} if attributes else {})
    if driver == "n5":
        axes = {"axes": [name or "" for name in names]} if names else {}
        return {"attributes.json": document | axes | attributes}
    if names is not None:
        document["dimension_names"] = names
    if attributes:
        document["attributes"] = document.get("attributes", {}) | attributes
    return {"zarr.json": document}
