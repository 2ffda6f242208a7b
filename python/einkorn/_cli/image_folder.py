"""A folder of images with a folder for each class, as records."""

from __future__ import annotations

import argparse
import collections
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import einkorn as ek
from einkorn import _core, errors
from einkorn._cli.records import Records, is_image, version_of

_IMAGE_NAME = re.compile(
    r"/.*\.(jpe?g|jpe|jfif|png|webp|bmp|gif|tiff?|p[bgnp]m|avif|hei[cf]|jp2|jxl)$", re.I | re.S
)
_SPLIT_NAME = re.compile(
    r"(.*[-_ ])?(train(ing)?|val|valid(ation)?|test(ing)?|dev|eval)([-_ ]?(set|data|images|\d+))?",
    re.I,
)


class ImageFolder(Records):
    """Labels count the folders in the order of their names, also those with no image."""

    def __init__(self, folder: Any, images: list[str], keys: list[str]) -> None:
        """A key that ends in "/" is a folder."""
        self._folder, self._keys = folder, images
        self._others = sorted({key for key in keys if not key.endswith("/")} - set(images))
        classes = sorted({key.partition("/")[0] for key in keys if "/" in key})
        self._labels = {name: label for label, name in enumerate(classes)}

    @classmethod
    def among(cls, folder: Any, keys: list[str]) -> ImageFolder | None:
        images = list(filter(_IMAGE_NAME.search, keys))
        return cls(folder, images, keys) if images else None

    def facts(self) -> dict[str, Any]:
        classes = list(self._labels)
        return {"format": "image folder", "classes": classes, "other_files": len(self._others)}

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
        for key in self._others:
            if "/" in key and key.partition("/")[0] not in inside:
                raise errors.InvalidArgumentError(
                    f"the folder of {self._folder.path}{key} has no image, so its class would be "
                    "lost; convert its files to images, or move it away if it is no class"
                )
        if not arguments.top_level_classes and (split := _find_split(inside)):
            raise errors.InvalidArgumentError(
                f"{self._folder.path}{split} looks like a split or a group of classes, and not a "
                "class; convert that folder by itself, or pass --top-level-classes"
            )

    def read(self, start: int = 0) -> Iterator[Any]:
        numbers = ek.MapDataset.range(start, len(self._keys))
        return iter(numbers.map(self._read_one).to_iter_dataset())

    def _read_one(self, number: int) -> dict[str, Any]:
        key = self._keys[number]
        name, image = key.partition("/")[0], self._folder[os.fsencode(key)]
        # The other formats are kept as they are, though no op decodes them.
        if not is_image(image) and not _core.is_other_image(image):
            guess = _core.guess_format(image[:64])
            raise errors.CorruptDataError(
                f"{self.locate(number)} is not a JPEG, a PNG or another image: {guess}"
            )
        return {
            "image": image,
            "label": self._labels[name],
            "class": os.fsencode(name),
            "path": os.fsencode(key),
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
