"""A folder of images with a folder for each class, as records."""

from __future__ import annotations

import argparse
import collections
import functools
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import einkorn as ek
from einkorn import _core, errors
from einkorn._cli.records import Records, version_of

_SPLIT_NAME = re.compile(
    r"(.*[-_ ])?(train(ing)?|val|valid(ation)?|test(ing)?|dev|eval)([-_ ]?(set|data|images|\d+))?",
    re.I,
)


class ImageFolder(Records):
    """Labels count the folders in the order of their names, also those with no image."""

    def __init__(
        self, folder: Any, url: str, classes: dict[str, list[str]], others: dict[str, int]
    ) -> None:
        """By class: the paths of images, and the count of other files, where "" is the root."""
        self._folder, self._url, self._classes, self._others = folder, url, classes, others
        self._keys = [f"{name}/{path}" for name, paths in classes.items() for path in paths]

    @classmethod
    def find(cls, folder: Any, url: str) -> ImageFolder | None:
        found = {os.fsdecode(name): rest for name, *rest in _core.class_folders(os.fsencode(url))}
        classes: dict[str, Any] = {name: it[0] for name, it in found.items() if name}
        if not any(classes.values()):
            return None
        paths = {name: list(map(os.fsdecode, images)) for name, images in classes.items()}
        others: dict[str, Any] = {name: it[1] for name, it in found.items()}
        return cls(folder, url, paths, others)

    @functools.cached_property
    def _source(self) -> Any:
        """Whether the folders are splits is for `check_convertible` to say."""
        is_plain = any("/" not in paths[0] for paths in self._classes.values() if paths)
        return ek.sources.FolderDataSource(
            self._url, classes=None if is_plain else list(self._classes)
        )

    def facts(self) -> dict[str, Any]:
        others = sum(self._others.values())
        return {"format": "image folder", "classes": list(self._classes), "other_files": others}

    def count(self) -> int:
        return len(self._keys)

    def version(self) -> str:
        return version_of(self._folder.url + urllib.parse.quote(os.fsencode(k)) for k in self._keys)

    def check_convertible(self, arguments: argparse.Namespace) -> None:
        # The folders in each class that have images, with "" for the class's own.
        inside: dict[str, set[str]] = collections.defaultdict(set)
        for key in self._keys:
            name, inner, *rest = key.split("/")
            inside[name].add(inner if rest else "")
        for name, paths in self._classes.items():
            if self._others[name] and not paths:
                raise errors.InvalidArgumentError(
                    f"the folder {self._folder.path}{name} has no image, so its class would be "
                    "lost; convert its files to images, or move it away if it is no class"
                )
        if not arguments.top_level_classes and (split := _find_split(inside)):
            raise errors.InvalidArgumentError(
                f"{self._folder.path}{split} looks like a split or a group of classes, and not a "
                "class; convert that folder by itself, or pass --top-level-classes"
            )

    def read(self, start: int = 0) -> Iterator[Any]:
        rest: ek.MapDataset[Any] = ek.MapDataset.source(self._source)[start:]
        return iter(rest.map(self._with_class).to_iter_dataset())

    def _with_class(self, record: dict[str, Any]) -> dict[str, Any]:
        image, path = record["image"], os.fsencode(record["path"])
        # A format that no op decodes is kept as it is.
        if _core.image_format(image) is None:
            raise errors.CorruptDataError(
                f"{self._folder.path}{record['path']} is not a JPEG, a PNG or another image: "
                f"{_core.guess_format(image[:64])}"
            )
        return {
            "image": image,
            "label": record["label"],
            "class": path.partition(b"/")[0],
            "path": path,
        }

    def locate(self, number: int) -> str:
        return f"{self._folder.path}{self._keys[number]}"


def _find_split(inside: dict[str, set[str]]) -> str | None:
    """A class may well be named "train", but then it has its images itself, among other classes."""
    splits = list(filter(_SPLIT_NAME.fullmatch, inside))
    nested = [name for name, inner in inside.items() if "" not in inner]
    if len(splits) == len(inside) or (splits := [name for name in splits if name in nested]):
        return splits[0]
    if len(nested) < len(inside):
        return None
    counts = collections.Counter(inner for name in nested for inner in inside[name])
    repeated = [inner for inner, count in counts.items() if count >= min(2, len(nested))]
    return nested[0] if len(repeated) > 1 else None
