"""Writes a multiscale image. Its own metadata comes last, so nobody opens half of it."""

import contextlib
import hashlib
import json
import os
from typing import Any

from einkorn import _core, errors
from einkorn._base.unfinished import MARKER, Marker
from einkorn.arrays._array import TensorStore
from einkorn.arrays._copy import finish, new_job
from einkorn.arrays._future import Future, start
from einkorn.arrays._group import Group, open_group
from einkorn.arrays._images import ome
from einkorn.arrays._images.multiscale import Multiscale, ome_attributes, open_multiscale
from einkorn.arrays._images.pyramid import DRIVERS, Pyramid
from einkorn.arrays._images.tiff import tiff_versions
from einkorn.arrays._json import names_python_store
from einkorn.arrays._kvstore import KvStore, open_folder

_TOP_KEYS = {"zarr3": "zarr.json", "zarr": ".zgroup", ome.PRECOMPUTED: "info"}
_OTHER_KEYS = (".zarray", "attributes.json")


def version_of(source: TensorStore) -> Any:
    """Plain data that changes with the source's elements. None if there is no way to tell."""
    if (versions := tiff_versions(source)) is not None:
        return [versions, source._transform().to_json()]
    if not (folders := source._native.stored_folders()):
        return None
    # To tell the versions in a store that is an object, all of it would have to be read.
    if any(names_python_store(folder.spec()) for folder in folders):
        return None
    version = _core.version_of_chunks(source._native)
    return None if version is None else [version, source._native.spec(False)]


def _is_in_labels(folder: KvStore) -> bool:
    return folder.path.split("/")[-3:-2] == ["labels"]


def _has_values(folder: KvStore) -> bool:
    names = map(os.fsdecode, folder._native.members())
    inner_last = sorted(names, key=lambda name: name.endswith("/"))
    return any(not name.endswith("/") or _has_values(folder + name) for name in inner_last)


def _find_group(folder: KvStore, driver: str) -> Group | None:
    has_group = driver != ome.PRECOMPUTED and _TOP_KEYS[driver] in folder
    return open_group(folder, driver) if has_group else None


class _Writer:
    def __init__(self, source: TensorStore, folder: KvStore, driver: str, options: Any) -> None:
        self._folder, self._driver = folder, driver
        for key in {*_TOP_KEYS.values(), *_OTHER_KEYS} - {_TOP_KEYS[driver]}:
            if key in folder:
                raise errors.AlreadyExistsError(
                    f"{folder._name()} has {key}, so it holds something in another format"
                )
        self._group = _find_group(folder, driver)
        self._old = ome_attributes(self._group) if self._group is not None else {}
        self._info = folder.read("info").result().value if driver == ome.PRECOMPUTED else b""
        is_label = _is_in_labels(folder) or "image-label" in self._old
        self._pyramid = pyramid = Pyramid(source, driver, is_label=is_label, **options)
        self._first = int(self._is_first_level(source))
        self._metadata = KvStore.open("memory://").result()
        if self._first and self._info:
            info = json.loads(self._info)
            self._metadata["info"] = json.dumps(info | {"scales": info["scales"][:1]})
            pyramid.volume_type = info.get("type", pyramid.volume_type)
        models = [it.spec()._json for it in pyramid.create(self._metadata, self._first)]
        self._new_folders = [
            f"{spec['scale_metadata']['key']}/" if pyramid.is_volume else pyramid.path(level)
            for level, spec in enumerate(models, self._first)
        ]

    def _is_first_level(self, source: TensorStore) -> bool:
        first = self._folder + self._pyramid.path(0)
        if source.kvstore is None or source.kvstore._native.location() != first._native.location():
            return False
        spec = source._native.spec(False)
        whole = TensorStore(source._native.whole()).domain
        if (
            spec["driver"] != self._driver
            or spec.get("scale_index", 0)
            or "output" in spec["transform"]
            or (source.origin, source.shape) != (whole.origin, whole.shape)
            or list(self._pyramid.order) != list(range(source.rank))
        ):
            raise errors.InvalidArgumentError(
                "a source in the target must be all of its first level, with its axes in order"
            )
        return True

    def _old_folders(self) -> list[str]:
        """Those of the levels that are there, which stay inside the image."""
        scales = json.loads(self._info)["scales"] if self._info else []
        paths = [scale["key"] for scale in scales[self._first :]]
        paths += [it for it in ome.levels_of(self._old) if not (self._first and it == "0")]
        names = [name for name in self._new_folders if _has_values(self._folder + name)]
        inside = (it for it in paths if not {"", ".", ".."} & {*it.strip("/").split("/")})
        return sorted({*names, *(it.strip("/") + "/" for it in inside)})

    def _clear(self, old: list[str]) -> None:
        """The image stops being one before it loses any chunks."""
        if self._info:
            kept = json.loads(self._info)
            kept["scales"] = kept["scales"][: self._first]
            self._folder["info"] = json.dumps(kept) if self._first else None
        elif self._group is not None and "multiscales" in self._old:
            image, *_ = self._old["multiscales"]
            first = [it for it in image["datasets"] if self._first and it["path"] == "0"]
            self._set_image([image | {"datasets": first}] if first else None)
        for name in old:
            (self._folder + name).delete_range(KvStore.KeyRange()).result()

    def _set_image(self, multiscales: Any, **more: Any) -> None:
        own = more | self._old | {"multiscales": multiscales}
        own = {name: value for name, value in own.items() if value is not None}
        attributes = ome.attributes_for(own, self._driver)
        if self._group is not None:
            self._group._native.change_attributes(
                attributes, [] if multiscales else ["multiscales"]
            )
            return
        open_group(self._metadata, self._driver, create=True).attrs.update(attributes)
        for key in (".zattrs", _TOP_KEYS[self._driver]):
            if key in self._metadata:
                self._folder[key] = self._metadata[key]

    def _adopt_first_level(self, image: dict[str, Any]) -> None:
        """The image keeps its name and the like, and the level gets the names that 0.5 demands."""
        for name, value in (self._old.get("multiscales") or [{}])[0].items():
            # That one is now part of each level's own.
            if name != "coordinateTransformations":
                image.setdefault(name, value)
        if self._driver != "zarr3":
            return
        found = self._folder.read(key := "0/zarr.json").result()
        document, names = json.loads(found.value), [axis["name"] for axis in image["axes"]]
        if document.get("dimension_names") != names:
            text = json.dumps(document | {"dimension_names": names})
            stamp = self._folder.write(key, text, if_equal=found.stamp.generation).result()
            if not stamp.generation:
                raise errors.ConflictError(f"{self._folder._name()}{key} was changed meanwhile")

    def _name_as_label(self) -> None:
        path, name = self._folder.path.rstrip("/").rsplit("/", 1)
        labels = self._folder.copy()
        labels.path = path + "/"
        group = open_group(labels, self._driver, create=True)
        own = ome_attributes(group)
        if name not in (names := own.get("labels", [])):
            group.attrs.update(ome.attributes_for(own | {"labels": [*names, name]}, self._driver))

    def write(self, memory_bytes: int, overwrite: bool, stop_if_cancelled: Any) -> Multiscale:
        pyramid, folder = self._pyramid, self._folder
        version = version_of(pyramid.source)
        work = json.dumps([pyramid.describe(), self._first, memory_bytes, version], sort_keys=True)
        marker = Marker(folder, MARKER, {"pyramid": hashlib.sha256(work.encode()).hexdigest()})
        if self._group is not None or self._info:
            folder._native.require_conditions(_TOP_KEYS[self._driver].encode())
        done = 0 if version is None else marker.done or 0
        if not done:
            old = self._old_folders()
            if old and not overwrite and marker.done is None:
                marker.refuse_other_job(folder._name(), "overwrite=True")
                raise errors.AlreadyExistsError(
                    f"{folder._name()} has {old[0]}; pass overwrite=True to replace the image"
                )
            places = tuple((folder + it)._native.location() for it in old)
            top = folder._native.location() if self._info and not self._first else None
            for read in pyramid.source._native.stored_folders() if old else ():
                if read.location().startswith(places) or read.location() == top:
                    raise errors.InvalidArgumentError("the source is among what would be replaced")
            if old:
                self._clear(old)

        def note(steps: int) -> None:
            stop_if_cancelled()
            # Icechunk has no place for it.
            with contextlib.suppress(errors.UnsupportedError):
                marker.record(steps)

        note(done)
        for key in self._metadata if not pyramid.is_volume else ():
            folder[key] = self._metadata[key]
        job = new_job(memory_bytes, steps=done)
        finish(job, pyramid.start(job, folder, self._first), note)
        if pyramid.is_volume:
            folder["info"] = self._metadata["info"]
        else:
            attributes = pyramid.attributes()
            if self._first:
                self._adopt_first_level(attributes["multiscales"][0])
            self._set_image(**attributes)
            _core.update_consolidated(folder._native, self._driver)
            if _is_in_labels(folder):
                self._name_as_label()
        marker.remove()
        return open_multiscale(folder)


def write_multiscale(
    source: TensorStore,
    target: Any,
    *,
    levels: int | None = None,
    factors: Any = None,
    method: str = "mean",
    scale: Any = None,
    units: Any = None,
    format: str = "ome-0.5",
    chunks: Any = None,
    shards: Any = None,
    codec: Any = None,
    memory_bytes: int = 256 << 20,
    overwrite: bool = False,
) -> Future[Multiscale]:
    """Writes an array and smaller and smaller copies of it, in one pass, to a place or a `Group`.

    `format` is "ome-0.5", "ome-0.4" or "precomputed". `factors`, `scale`, `units`, `chunks` and
    `shards` have an item for each of the source's dimensions, or one for all those of space. After
    a kill, the same call goes on from where it was.

    >>> import einkorn.arrays as ts, numpy as np
    >>> volume = ts.array(np.ones((4, 64, 64), np.uint8))
    >>> ts.write_multiscale(volume, "memory://", scale=[2, 1, 1], units="um", chunks=16).result()
    Multiscale(axes=('z', 'y', 'x'), shapes=((4, 64, 64), (4, 32, 32), (2, 16, 16)))
    """
    if not isinstance(source, TensorStore):
        raise errors.WrongTypeError(
            f"the source must be an open array, not a {type(source).__name__}"
        )
    if format not in DRIVERS:
        raise errors.InvalidArgumentError(f"the format {format!r} is none of {', '.join(DRIVERS)}")
    new_job(memory_bytes)
    folder = target.kvstore if isinstance(target, Group) else open_folder(target)
    options = {"levels": levels, "factors": factors, "method": method, "scale": scale}
    options |= {"units": units, "chunks": chunks, "shards": shards, "codec": codec}
    started: list[Future[Multiscale]] = []

    def stop_if_cancelled() -> None:
        if started and started[0].cancelled():
            raise errors.CancelledError("the operation was cancelled")

    def work() -> Multiscale:
        writer = _Writer(source, folder, DRIVERS[format], options)
        return writer.write(memory_bytes, overwrite, stop_if_cancelled)

    claims, transaction = source._native.reading_claims(), folder._native.transaction()
    started.append(start(work, writes=True, claims=claims, transaction=transaction))
    return started[0]
