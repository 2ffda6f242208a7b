"""Copies a group an array at a time. Its own metadata comes last, so nobody opens half of it."""

import argparse
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import einkorn.arrays as ts
from einkorn import errors
from einkorn._cli import finding
from einkorn._cli.convert import FORMATS
from einkorn._cli.convert_array import ArrayConversion, choose_format
from einkorn._cli.target_folder import check_apart, prepare_folder
from einkorn._cli.terminal import UsageError
from einkorn._cli.unfinished import MARKER, Marker


def _nodes_in(group: ts.Group, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array and group by its path, which ends in "/". A group comes after its members."""
    for name, member in group.items():
        if isinstance(member, ts.Group):
            yield from _nodes_in(member, f"{path}{name}/")
        else:
            yield f"{path}{name}/", member
    yield path, group


def _plan_array(
    path: str, array: Any, driver: str, arguments: argparse.Namespace
) -> ArrayConversion:
    own = argparse.Namespace(**vars(arguments))
    # The coordinates beside a volume keep their own chunks.
    if any(len(sizes) not in (1, array.rank) for sizes in (own.chunks, own.shards) if sizes):
        own.chunks = own.shards = None
    try:
        return ArrayConversion(array, driver, own)
    except errors.Error as error:
        raise type(error)(f"{path.removesuffix('/')}: {error}") from None


def _copy_group(source: ts.Group, folder: Any, driver: str) -> None:
    attributes = dict(source.attrs.items())
    if source._native.driver() == "n5":
        attributes.pop("n5", None)  # The format's version.
    target = ts.open_group(folder, driver, create=True)
    if attributes:
        target.attrs.update(attributes)


def _is_consolidated(group: ts.Group) -> bool:
    document = json.loads(group.kvstore.read("zarr.json").result().value or b"{}")
    return bool(document.get("consolidated_metadata")) or ".zmetadata" in group.kvstore


def convert(source: ts.Group, arguments: argparse.Namespace) -> dict[str, Any]:
    url, driver = choose_format(source._native.driver(), arguments)
    if driver == FORMATS["precomputed"]:
        raise UsageError("precomputed has no groups; convert one of the arrays")
    folder, nodes = finding.open_folder(url), dict(_nodes_in(source))
    check_apart(source, folder)
    arrays = {path: node for path, node in nodes.items() if not isinstance(node, ts.Group)}
    ranks = {1, *(array.rank for array in arrays.values())}
    if any(len(sizes) not in ranks for sizes in (arguments.chunks, arguments.shards) if sizes):
        raise UsageError("no array has as many dimensions as --chunks or --shards has sizes")
    plans = {path: _plan_array(path, array, driver, arguments) for path, array in arrays.items()}

    # The marker is written again after each array, so it must not grow with their number.
    jobs = json.dumps({path: plan.job() for path, plan in plans.items()}, sort_keys=True)
    job = {"group": source.kvstore.url, "arrays": hashlib.sha256(jobs.encode()).hexdigest()}
    marker = Marker(folder, MARKER, job)
    if marker.done is None:
        prepare_folder(folder, marker, arguments.target, arguments.overwrite, ts.Group)
    for done, (path, plan) in list(enumerate(plans.items(), 1))[marker.done or 0 :]:
        # A kill may have come between an array's end and the note of it.
        plan.run(folder + path, (folder + path).url, overwrite=True)
        marker.record(done)
    for path, node in nodes.items():
        if path not in arrays:
            _copy_group(node, folder + path, driver)
    if driver != "n5" and _is_consolidated(source):
        ts.open_group(folder, driver).consolidate()
    marker.remove()
    return {
        "target": arguments.target,
        "format": driver,
        "arrays": [path.removesuffix("/") for path in arrays],
        "resumed": marker.done is not None,
    }
