"""The source of data sets that TensorFlow Datasets has prepared."""

import os

from einkorn import _core
from einkorn._base.paths import Path, absolute
from einkorn.sources._native import NativeSource


class TFDSDataSource(NativeSource):
    """The decoded examples of a prepared data set. It needs neither TensorFlow nor TFDS.

    `directory` is the folder or URL with `dataset_info.json`, or the data set's folder above it.
    `split` is like "train", "train[:80%]" or "train[100:]+test". Without `decode_images`, an image
    stays the bytes of its file, for `ops.DecodeImage` to decode only the part that is cropped.
    `index_dir` is as for `TFRecordDataSource`. A feature of an unknown class is refused, unless
    `raw_features` asks for its values as the records have them.

        >>> import einkorn as ek, json, pathlib
        >>> with ek.records.TFRecordWriter("tiny/tiny-train.tfrecord-00000-of-00001") as writer:
        ...     for label in range(4):
        ...         writer.write(ek.records.encode_example({"label": label}))
        >>> info = {"name": "tiny", "splits": [{"name": "train", "shardLengths": [4]}]}
        >>> features = {"featuresDict": {"features": {"label": {"classLabel": {}}}}}
        >>> for name, content in [("dataset_info", info), ("features", features)]:
        ...     _ = pathlib.Path(f"tiny/{name}.json").write_text(json.dumps(content))
        >>> list(ek.sources.TFDSDataSource("tiny", "train[50%:]"))
        [{'label': 2}, {'label': 3}]
    """

    def __init__(
        self,
        directory: Path,
        split: str = "train",
        *,
        decode_images: bool = True,
        index_dir: Path | None = None,
        raw_features: bool = False,
    ) -> None:
        self._directory = os.fsdecode(directory)
        self._found_directory = absolute(self._directory)
        self._split = str(split)
        self._decode_images = bool(decode_images)
        self._index_dir = os.fsdecode(index_dir or "")
        self._raw_features = bool(raw_features)
        # A wrong folder or split is reported here, and not at the first read.
        len(self)

    def _make_source(self) -> _core.Source:
        directory, index_dir = os.fsencode(self._found_directory), os.fsencode(self._index_dir)
        return _core.tfds_source(
            directory, self._split, self._decode_images, index_dir, self._raw_features
        )
