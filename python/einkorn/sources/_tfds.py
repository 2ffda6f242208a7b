"""The source of prepared TensorFlow Datasets."""

import os
import sys
from typing import Any

from einkorn import _core
from einkorn._base.paths import Path
from einkorn.sources._classes import TFDSDataSourceBase


class TFDSDataSource(TFDSDataSourceBase):
    def __init__(
        self,
        directory: Path,
        split: Any = "train",
        *,
        decode_images: bool = True,
        index_dir: Path | None = None,
        raw_features: bool = False,
        strict: bool | None = None,
    ) -> None:
        super().__init__(
            directory,
            _as_text(split, directory) if hasattr(split, "to_absolute") else split,
            decode_images=decode_images,
            index_dir=index_dir,
            raw_features=raw_features,
            strict=strict,
        )


def _as_text(split: Any, directory: Path) -> str:
    """One of TFDS's objects works out its own records, so the program has imported TFDS."""
    splits = sys.modules["tensorflow_datasets.core.splits"]
    sizes = _core.tfds_shard_sizes(os.fsencode(directory))
    known = splits.SplitDict([splits.SplitInfo(name, shards, 0) for name, shards in sizes])
    return "+".join(
        f"{part.splitname}[{part.from_ or 0}:{'' if part.to is None else part.to}]"
        for part in split.to_absolute(known)
    )
