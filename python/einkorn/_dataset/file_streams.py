"""Files that are read in order."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from einkorn import _core, errors
from einkorn._base.fingerprints import joined
from einkorn._base.paths import Path
from einkorn._dataset.interleave import InterleaveIterDataset
from einkorn._dataset.iter_dataset import IterStage
from einkorn._dataset.map_dataset import MapDataset
from einkorn._engine.native_source import NativeSource
from einkorn._engine.stage import Stage, builds, lower_stream
from einkorn.sources._parquet import RowGroups, find_files
from einkorn.sources._parquet_paths import Found, one_for_each_file, open_found

_PARQUET = "ParquetIterDataset"
_INTERLEAVED_FILES = 16
_READ_AHEAD_BYTES = 256 << 20


class TFRecordIterDataset(IterStage[bytes]):
    """The records of TFRecord files, one file after another. They may be gzip or zlib files.

    `path` is one item or many: a path or URL, a glob, or "name@N".

    >>> import einkorn as ek
    >>> with ek.records.TFRecordWriter("memory://rye.tfrecord.gz", compression="gzip") as writer:
    ...     writer.write(b"rye")
    >>> list(ek.experimental.TFRecordIterDataset("memory://rye.tfrecord.gz"))
    [b'rye']
    """

    def __init__(self, path: Path | Iterable[Path]) -> None:
        super().__init__("tfrecord", paths=path)
        self._path = path  # Subclasses written for Grain read it.


class JsonLinesIterDataset(IterStage[Any]):
    """What `JsonLinesDataSource` has, in order. It needs no index, and takes files of any size.

    >>> import einkorn as ek, pathlib
    >>> _ = pathlib.Path("words.jsonl").write_text('{"word": "emmer"}\\n{"word": "spelt"}')
    >>> list(ek.experimental.JsonLinesIterDataset("words.jsonl"))
    [{'word': 'emmer'}, {'word': 'spelt'}]
    """

    def __init__(self, paths: Path | Iterable[Path], columns: Sequence[str] | None = None) -> None:
        super().__init__("json_lines", paths=paths, columns=columns)


class WebDatasetIterDataset(IterStage[dict[str, Any]]):
    """What `WebDatasetDataSource` has, in order. It needs no index, and takes gzip and zstd too.

    With `shuffle_seed`, the files come in a random order, which is another in each epoch.

    >>> import einkorn as ek, pathlib, tarfile
    >>> with tarfile.open("grains.tar.gz", "w:gz") as tar:
    ...     _ = pathlib.Path("0.txt").write_text("emmer"), tar.add("0.txt")
    >>> list(ek.experimental.WebDatasetIterDataset("grains.tar.gz"))
    [{'__key__': '0', 'txt': b'emmer'}]
    """

    def __init__(
        self,
        paths: Path | Iterable[Path],
        shuffle_seed: int | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        super().__init__("webdataset", paths=paths, shuffle_seed=shuffle_seed, fields=fields)


class ParquetIterDataset(IterStage[dict[str, Any]]):
    """The rows of a Parquet file in order, or of up to 16 files in turn.

    `path`, `columns`, `filesystem` and `partition_columns` are as for `ParquetDataSource`, but a
    list of files has no columns from its folders, as in Grain. Other keywords go to
    `pyarrow.parquet.ParquetFile`.

    >>> import einkorn as ek, pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"word": ["emmer", "spelt"]}), "words.parquet")
    >>> list(ek.experimental.ParquetIterDataset("words.parquet"))
    [{'word': 'emmer'}, {'word': 'spelt'}]
    """

    def __init__(self, path: Path | Sequence[Path], **read_kwargs: Any) -> None:
        own = ("columns", "filesystem", "partition_columns")
        arguments = {name: read_kwargs.pop(name) for name in own if name in read_kwargs}
        super().__init__("parquet", paths=path, read_options=read_kwargs or None, **arguments)
        _files_of(self)


def _files_of(stage: Stage) -> list[Found]:
    """Those that it found when it was made. Its copies and pickles keep them."""
    if not stage._found_paths:
        found, given = find_files(_PARQUET, stage._arguments), stage._arguments["paths"]
        names = [os.path.basename(one.path) for one in found]
        if names == [os.path.basename(os.fsdecode(path)) for path in given]:
            found = [Found(one.path, {}) for one in found]
        stage._found_paths = {"paths": one_for_each_file(found, stage._arguments["filesystem"])}
    files: list[Found] = stage._found_paths["paths"]
    return files


@builds("parquet")
def _build_parquet(stage: Stage, keep_alive: list[Any]) -> _core.StreamStage:
    files, shards = _files_of(stage), stage._arguments["shards"]
    if (kept := stage._arguments["kept_files"]) is not None:
        if max(kept, default=0) >= len(files):
            raise errors.InvalidArgumentError(f"{_PARQUET}: there is no file {max(kept)} to keep")
        files = [files[number] for number in kept]
    by_files = _core.count_shards_by_parts(len(files), shards)
    for index, count in shards[:by_files]:
        files = files[index::count]
    each: Any = _EachFile(files, stage._arguments)
    if len(files) == 1:
        keep_alive.append(only := each[0])
        native = lower_stream(only, keep_alive)
    else:
        turns = InterleaveIterDataset[Any](each, cycle_length=_INTERLEAVED_FILES)
        keep_alive += [turns, fingerprint := each.fingerprint]
        native = _core.fingerprinted_stream(lower_stream(turns, keep_alive), fingerprint)
    return _core.shard_by_stride(native, shards[by_files:])


class _ParquetRows(NativeSource):
    """One file, with the values that Grain gives."""

    def __init__(self, found: Found, arguments: dict[str, Any], cache_bytes: int) -> None:
        self._found, self._arguments, self._cache_bytes = found, arguments, cache_bytes

    def _make_source(self) -> _core.Source:
        groups = RowGroups(_PARQUET, [self._found], self._arguments, True)
        [self.group_sizes] = groups.sizes
        return groups.lower(self._cache_bytes)


class _EachFile:
    """A dataset for each file, made when its turn comes, so that its cache goes when it ends."""

    may_have_seeds = False

    def __init__(self, files: list[Found], arguments: dict[str, Any]) -> None:
        self._files, self._arguments = files, arguments

    def __len__(self) -> int:
        return len(self._files)

    def fingerprint(self) -> str:
        """Of the first and the last. A job that cannot read them must still save its state."""
        if not self._files:
            return ""
        ends = open_found(
            _PARQUET, [self._files[0], self._files[-1]], self._arguments["filesystem"]
        )
        try:
            for file in ends:
                file.read_footer(self._arguments["read_options"] or {})
        except errors.Error:
            return ""
        return joined(file.fingerprint for file in ends)

    def __getitem__(self, number: int) -> Stage:
        cache_bytes = _READ_AHEAD_BYTES // min(len(self), _INTERLEAVED_FILES)
        source = _ParquetRows(self._files[number], self._arguments, cache_bytes)
        return IterStage("row_groups", MapDataset.source(source))


@builds("row_groups")
def _build_row_groups(stage: Stage, keep_alive: list[Any]) -> _core.StreamStage:
    [rows] = stage._lower_parents(keep_alive)
    return _core.row_groups_stream(rows, stage._parent._source.group_sizes)
