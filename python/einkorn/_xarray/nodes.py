"""The metadata of a Zarr group and of what is below it, from its consolidated copy if any."""

import base64
import dataclasses
import json
from typing import Any

import numpy as np

import einkorn.arrays as ts
from einkorn import errors
from einkorn._base.extras import import_extra
from einkorn.arrays._array import open_now
from einkorn.arrays._kvstore import open_folder

_V2_KEYS = (".zarray", ".zgroup", ".zattrs")


@dataclasses.dataclass
class Node:
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    array: dict[str, Any] | None = None


def parse_document(folder: ts.KvStore, key: str, text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise errors.CorruptDataError(f"cannot read {folder._name()}{key}: {error}") from None
    if not isinstance(document, dict):
        raise errors.CorruptDataError(f"{folder._name()}{key} is no JSON object")
    return document


def _record_type(document: dict[str, Any]) -> tuple[np.dtype[Any] | None, Any]:
    """If the elements have fields: their dtype as they are stored, and the fill value."""
    kind = document.get("data_type")
    name = kind.get("name") if isinstance(kind, dict) else None
    if name not in ("struct", "structured") and not isinstance(document.get("dtype"), list):
        return None, None
    forms = import_extra("zarr.core.metadata", "xarray", "a variable with fields")
    parsed = (forms.ArrayV3Metadata if name else forms.ArrayV2Metadata).from_dict(document)
    dtype = parsed.dtype.to_native_dtype()
    is_big = name and '"endian": "big"' in json.dumps(document["codecs"])
    return dtype.newbyteorder(">") if is_big else dtype, parsed.fill_value


def open_array(
    folder: ts.KvStore, document: dict[str, Any], write: bool
) -> tuple[ts.TensorStore, np.dtype[Any] | None]:
    """It reads no metadata, and gives the dimensions no labels, since xarray's may repeat.

    Elements that have fields are opened as their bytes, and their dtype comes with the array.
    """
    driver = "zarr" if document.get("zarr_format") == 2 else "zarr3"
    metadata = {k: v for k, v in document.items() if k not in ("attributes", "dimension_names")}
    dtype, fill = _record_type(document)
    if dtype is not None:
        size = dtype.itemsize
        text = {"name": "null_terminated_bytes", "configuration": {"length_bytes": size}}
        metadata |= {"dtype": f"|S{size}"} if driver == "zarr" else {"data_type": text}
        if fill is not None:
            metadata["fill_value"] = base64.b64encode(np.array(fill, dtype).tobytes()).decode()
    spec = ts.Spec(
        {"driver": driver, "kvstore": folder, "metadata": metadata, "assume_metadata": True}
    )
    return open_now(spec, True, write, folder._native.transaction()), dtype


def _read(folder: ts.KvStore, keys: list[str]) -> dict[str, Any]:
    """The documents that are there."""
    reads, found = {key: folder.read(key) for key in keys}, {}
    for key, read in reads.items():
        # A bucket that may not be listed says this of a key that it lacks.
        is_refused = isinstance(read.exception(), errors.PermissionDeniedError)
        if (not is_refused or folder._native.is_local()) and read.result().state == "value":
            found[key] = parse_document(folder, key, read.result().value)
    return found


def _nodes_of(documents: dict[str, Any]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for key, document in documents.items():
        path, _, name = key.rpartition("/")
        node = nodes.setdefault(path, Node())
        if name in (".zattrs", "zarr.json"):
            node.attributes = (document if name == ".zattrs" else document.get("attributes")) or {}
        if name == ".zarray" or (name == "zarr.json" and document.get("node_type") == "array"):
            node.array = document
    return nodes


def _consolidated(folder: ts.KvStore) -> dict[str, Node]:
    if top := _read(folder, ["zarr.json"]):
        if not (copy := top["zarr.json"].get("consolidated_metadata")):
            return {}
        return _nodes_of(top | {f"{path}/zarr.json": it for path, it in copy["metadata"].items()})
    return _nodes_of(_read(folder, [".zmetadata"]).get(".zmetadata", {}).get("metadata", {}))


def _walk(folder: ts.KvStore, path: str, is_deep: bool) -> dict[str, Node]:
    group = ts.open_group(folder / path)
    if (driver := group._native.driver()) not in ("zarr", "zarr3"):
        raise errors.UnsupportedError(f"{group} is no Zarr group")
    inside = [f"{path}/{name}".lstrip("/") for name in group]
    names = _V2_KEYS if driver == "zarr" else ("zarr.json",)
    keys = [f"{each}/{name}".lstrip("/") for each in (path, *inside) for name in names]
    nodes = _nodes_of(_read(folder, keys))
    for each in inside if is_deep else ():
        if each in nodes and nodes[each].array is None:
            nodes |= _walk(folder, each, True)
    return nodes


def find_nodes(
    place: Any, group: str, context: ts.Context | None, is_deep: bool
) -> tuple[ts.KvStore, dict[str, Node]]:
    """The top folder and, by their paths from there, at least the group and its members."""
    folder = open_folder(place, context)
    nodes = _consolidated(folder)
    if not nodes and (top := ts.open_group(folder).kvstore)._name() != folder._name():
        # It is a zip file.
        folder, nodes = top, _consolidated(top)
    if group not in nodes or nodes[group].array is not None:
        nodes = _walk(folder, group, is_deep)
    # The copy is a claim, and these would lead out of the group.
    return folder, {path: node for path, node in nodes.items() if ".." not in path.split("/")}
