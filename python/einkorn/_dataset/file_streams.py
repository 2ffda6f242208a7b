"""Files that are read in order."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from einkorn import _core, errors
from einkorn._base.extras import import_extra
from einkorn._base.fingerprints import joined
from einkorn._base.paths import Path, list_paths, pin_paths
from einkorn._dataset.interleave import InterleaveIterDataset
from einkorn._dataset.map_dataset import MapDataset
from einkorn._dataset.stream_source import StreamSource
from einkorn._dataset.stream_stages import lower_stream
from einkorn.sources._parquet import ParquetDataSource
from einkorn.sources._parquet_paths import Found, find_parquet, one_for_each_file, open_found

_INTERLEAVED_FILES = 16
_READ_AHEAD_BYTES = 256 << 20


class TFRecordIterDataset(StreamSource[bytes]):
    """The records of TFRecord files, one file after another. They may be gzip or zlib files.

    `path` is one item or many: a path or URL, a glob, or "name@N".

    >>> import einkorn as ek
    >>> with ek.records.TFRecordWriter("memory://rye.tfrecord.gz", compression="gzip") as writer:
    ...     writer.write(b"rye")
    >>> list(ek.experimental.TFRecordIterDataset("memory://rye.tfrecord.gz"))
    [b'rye']
    """

    def __init__(self, path: Path | Iterable[Path]) -> None:
        super().__init__()
        self._paths = list_paths(path, "TFRecordIterDataset")
        self._found = [os.fsencode(name) for name in pin_paths(self._paths, "TFRecordIterDataset")]
        self._chosen = range(sum(len(_core.find_stored_files(name)) for name in self._found))

    def _keep_parts(self, index: int, count: int) -> bool:
        if has_enough := len(self._chosen) >= count:
            self._chosen = self._chosen[index::count]
        return has_enough

    def _make_stream(self, kept: list[Any]) -> _core.StreamStage:
        return _core.tfrecord_stream(self._found, self._chosen)


class _ParquetRows(ParquetDataSource):
    """One file, with the values that Grain gives."""

    _name = "ParquetIterDataset"
    _like_grain = True

    def __init__(self, found: Found, *arguments: Any, **keywords: Any) -> None:
        self._found = found
        super().__init__(found.path, *arguments, **keywords)

    def _find_files(self) -> list[Found]:
        return [self._found]

    def _make_source(self) -> _core.Source:
        groups = self._open_groups()
        [self.group_sizes] = groups.sizes
        return groups.lower(self._cache_bytes)


class ParquetIterDataset(StreamSource[dict[str, Any]]):
    """The rows of a Parquet file in order, or of up to 16 files in turn.

    `path`, `columns`, `filesystem` and `partition_columns` are as for `ParquetDataSource`, but a
    list of files has no columns from its folders, as in Grain. Other keywords go to
    `pyarrow.parquet.ParquetFile`.

    >>> import einkorn as ek, pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"word": ["emmer", "spelt"]}), "words.parquet")
    >>> list(ek.experimental.ParquetIterDataset("words.parquet"))
    [{'word': 'emmer'}, {'word': 'spelt'}]
    """

    _cache_bytes = _READ_AHEAD_BYTES

    def __init__(self, path: Path | Sequence[Path], **read_kwargs: Any) -> None:
        super().__init__()
        name = type(self).__name__
        import_extra("pyarrow.parquet", "parquet", name)
        self._filesystem = read_kwargs.pop("filesystem", None)
        self._columns = read_kwargs.pop("columns", None)
        self._partition_columns = bool(read_kwargs.pop("partition_columns", True))
        self._options = read_kwargs
        self._given_paths = list_paths(path, name)
        found = find_parquet(name, self._given_paths, self._filesystem, self._partition_columns)
        files = [os.path.basename(one.path) for one in found]
        if files == list(map(os.path.basename, self._given_paths)):
            found = [Found(one.path, {}) for one in found]
        self._paths = one_for_each_file(found, self._filesystem)

    def _keep_parts(self, index: int, count: int) -> bool:
        if has_enough := len(self._paths) >= count:
            self._paths = self._paths[index::count]
        return has_enough

    def _make_stream(self, kept: list[Any]) -> _core.StreamStage:
        if len(self._paths) > 1:
            files: Any = _EachFile(self)
            kept.append(turns := InterleaveIterDataset[Any](files, cycle_length=_INTERLEAVED_FILES))
            kept.append(fingerprint := files.fingerprint)
            return _core.fingerprinted_stream(lower_stream(turns, kept), fingerprint)
        source = _ParquetRows(
            self._paths[0],
            self._columns,
            self._filesystem,
            cache_bytes=self._cache_bytes,
            read_options=self._options,
        )
        rows = lower_stream(MapDataset.source(source), kept)
        return _core.row_groups_stream(rows, source.group_sizes)


class _EachFile:
    """A dataset for each file, made when its turn comes, so that its cache goes when it ends."""

    may_have_seeds = False

    def __init__(self, whole: ParquetIterDataset) -> None:
        self._state = whole.__getstate__()

    def __len__(self) -> int:
        return len(self._state["_paths"])

    def fingerprint(self) -> str:
        """Of the first and the last. A job that cannot read them must still save its state."""
        paths = self._state["_paths"]
        ends = open_found(_ParquetRows._name, [paths[0], paths[-1]], self._state["_filesystem"])
        try:
            for file in ends:
                file.read_footer(self._state["_options"])
        except errors.Error:
            return ""
        return joined(file.fingerprint for file in ends)

    def __getitem__(self, number: int) -> ParquetIterDataset:
        one = ParquetIterDataset.__new__(ParquetIterDataset)
        vars(one).update(
            self._state,
            _paths=[self._state["_paths"][number]],
            _strides=(),
            _cache_bytes=_READ_AHEAD_BYTES // min(len(self), _INTERLEAVED_FILES),
        )
        return one
