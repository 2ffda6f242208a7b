"""Plans the conversion of a group, with all that is below it."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli.convert.array_meaning import N5_MEMBERS
from einkorn._cli.convert.conversion import Conversion
from einkorn._cli.convert.convert_array import add_array
from einkorn._cli.convert.formats import OWN_FILES
from einkorn._cli.terminal import UsageError
from einkorn.arrays._images import ome


def nodes_in(group: ts.Group, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each group and array by its path, which ends in "/". A group comes before its members."""
    yield path, group
    for name, member in group.items():
        if isinstance(member, ts.Group):
            yield from nodes_in(member, f"{path}{name}/")
        else:
            yield f"{path}{name}/", member


def _arguments_for(array: Any, arguments: argparse.Namespace) -> argparse.Namespace:
    own = argparse.Namespace(**vars(arguments))
    # The coordinates beside a volume keep their own chunks.
    if any(len(sizes) not in (1, array.rank) for sizes in (own.chunks, own.shards) if sizes):
        own.chunks = own.shards = None
    return own


def _is_consolidated(group: ts.Group) -> bool:
    if group._native.driver() != "zarr3":
        return ".zmetadata" in group.kvstore
    return bool(json.loads(group.kvstore["zarr.json"]).get("consolidated_metadata"))


def _add_group(conversion: Conversion, group: ts.Group, path: str, is_in_ome: bool) -> Any:
    """Returns its OME attributes, of no version."""
    form, driver = group._native.driver(), conversion.driver
    attributes = dict(group.attrs.items())
    if form == "n5":
        attributes.pop("n5", None)  # The format's version.
    is_in_ome = is_in_ome or group.kvstore.path.endswith("/labels/")
    own, others = ome.split(attributes, form, is_in_ome)
    if own and driver != form:
        try:
            if driver not in ome.VERSIONS:
                raise errors.UnsupportedError("the OME-Zarr metadata " + ", ".join(own))
            own = ome.without_version(own, form)
            translated = ome.attributes_for(own, driver)
            conversion.lose(path, *(f"the attribute {it}" for it in translated if it in others))
            attributes = others | translated
        except errors.UnsupportedError as error:
            conversion.lose(path, str(error))
    for name in N5_MEMBERS if driver == "n5" else ():
        if attributes.pop(name, None) is not None:
            conversion.lose(path, f"the attribute {name}")
    target = ts.open_group(conversion.metadata + path, driver, create=True)
    if attributes:
        target.attrs.update(attributes)
    return own


def plan(conversion: Conversion, source: ts.Group) -> None:
    nodes, arguments = dict(nodes_in(source)), conversion.arguments
    arrays = {path: node for path, node in nodes.items() if not isinstance(node, ts.Group)}
    ranks = {1, *(array.rank for array in arrays.values())}
    if any(len(sizes) not in ranks for sizes in (arguments.chunks, arguments.shards) if sizes):
        raise UsageError("no array has as many dimensions as --chunks or --shards has sizes")
    groups, in_ome = [path for path in nodes if path not in arrays], set[str]()
    axes: dict[str, Any] = {}
    for path in groups:
        is_inside = "".join(path[:-1].rpartition("/")[:2]) in in_ome
        own = _add_group(conversion, nodes[path], path, is_inside)
        axes |= {f"{path}{level}/": names for level, names in ome.levels_of(own).items()}
        if own or is_inside:
            in_ome.add(path)
    for path, array in arrays.items():
        try:
            add_array(conversion, array, path, _arguments_for(array, arguments), axes.get(path))
        except errors.Error as error:
            raise type(error)(f"{path.removesuffix('/')}: {error}") from None
    for path in groups if conversion.driver != "n5" else ():
        if _is_consolidated(nodes[path]):
            ts.open_group(conversion.metadata + path, conversion.driver).consolidate()
    conversion.add_files(arrays, nodes, OWN_FILES[source._native.driver()])
