"""The files that records are converted into.

Old files stay as they are until the new ones are all whole, under hidden names beside them.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import einkorn as ek
import einkorn.arrays as ts
from einkorn import errors
from einkorn._base.paths import is_web_url, without_range
from einkorn._base.unfinished import MARKER, Marker
from einkorn._cli.records import Records

_STAGED = ".einkorn_new"
# A second run would meet the same.
LASTING_ERRORS = (
    errors.ConflictError,
    errors.CorruptDataError,
    errors.InvalidArgumentError,
    errors.LimitExceededError,
    errors.UnsupportedError,
    errors.WrongTypeError,
)


def _real(store: ts.KvStore) -> str:
    return os.path.realpath(store.path) if store._native.is_local() else store.url


def place_of(path: str) -> str:
    """The same in every run, though a URL is signed anew."""
    if is_web_url(path):
        return re.sub(r"//[^/]*@", "//", path.partition("?")[0], count=1)
    return _real(ts.KvStore.open(path).result())


def refuse_to_replace_source(records: Records, old_files: Iterable[ts.KvStore]) -> None:
    sources = {place_of(without_range(path)) for path in getattr(records, "paths", ())}
    if not sources.isdisjoint(map(_real, old_files)):
        raise errors.InvalidArgumentError("the target must lie apart from the source")


def keys_like(folder: ts.KvStore, start: str, form: str) -> list[str]:
    """Those that begin with `start`, and go on as the regular expression `form`."""
    keys = map(os.fsdecode, (folder + start).list().result())
    return [start + key for key in keys if re.fullmatch(form, key)]


class RecordTarget:
    """`job` says what is converted, and `source` which version of it."""

    def __init__(self, paths: list[str], options: str, job: dict[str, Any], source: str) -> None:
        self._paths, self._options = paths, options
        self._head = paths[0][: paths[0].rfind("/") + 1]
        self._folder = ts.KvStore.open(self._head).result()
        self._names = [ts.KvStore.open(path).result().path.rpartition("/")[2] for path in paths]
        self._job, self._source = job, source
        # A glob for the old files must not find the note of a job that is to replace them.
        self._plain, self._hidden = self._open_marker(""), self._open_marker(".")
        self._is_staged = self._hidden.done is not None
        self._marker = self._hidden if self._is_staged else self._plain
        self.is_resumed = self._marker.done is not None
        # A step for each file, and one more once the old files have gone.
        self._done = self._marker.done or 0
        self.old_files = [name for name in self._find_family() if self._is_old(name)]

    def _open_marker(self, prefix: str) -> Marker:
        key = f"{prefix}{self._names[0]}.{MARKER}"
        marker = Marker(self._folder, key, self._job | {"source": self._source})
        if marker.exists and marker.done is None:
            # A note of release 0.1 does not say which version it read.
            marker.done = Marker(self._folder, key, self._job).done
        return marker

    def _find_family(self) -> list[str]:
        """The target's files, and those of its name with any other number of shards."""
        found = {name for name in self._names if name in self._folder}
        if shard := re.fullmatch(r"(.*-)\d{5,}-of-\d{5,}(\..*)?", self._names[0], re.DOTALL):
            stem, ending = shard[1], re.escape(shard[2] or "")
            form = rf"\d{{5,}}-of-\d{{5,}}{ending}(\.{re.escape(MARKER)}|{re.escape(_STAGED)})?"
            for start in (stem, f".{stem}"):
                with contextlib.suppress(errors.PermissionDeniedError):
                    found.update(keys_like(self._folder, start, form))
        return sorted(found)

    def _is_old(self, name: str) -> bool:
        return not name.endswith((MARKER, _STAGED))

    def old_places(self) -> list[ts.KvStore]:
        return [self._folder + name for name in self.old_files]

    def begin(self, pattern: str, overwrite: bool) -> int:
        """Returns how many files are finished already."""
        if not self.is_resumed and not overwrite:
            self._plain.refuse_other_job(pattern)
            self._hidden.refuse_other_job(pattern)
            if self.old_files:
                raise errors.AlreadyExistsError(
                    f"{self._head}{self.old_files[0]} exists; pass --overwrite to replace it"
                )
        if not self.is_resumed:
            # One file takes the place of one in a single step.
            self._is_staged = len({*self._names, *self.old_files}) > 1 and bool(self.old_files)
            self._marker = self._hidden if self._is_staged else self._plain
        return min(self._done, len(self._paths))

    def _staged_path(self, shard: int) -> str:
        return f"{self._head}.{self._paths[shard][len(self._head) :]}{_STAGED}"

    def _record(self, done: int) -> None:
        if self._is_staged or len(self._paths) > 1:
            self._marker.record(done)
        self._done = done

    @contextlib.contextmanager
    def writing(self, shard: int) -> Iterator[ek.records.ArrayRecordWriter]:
        if shard == 0:
            self._record(0)
        path = self._staged_path(shard) if self._is_staged else self._paths[shard]
        with ek.records.ArrayRecordWriter(path, self._options) as writer:
            yield writer
        self._record(shard + 1)

    def finish(self) -> None:
        """Old and new files are never there together, so a kill leaves no set that mixes them."""
        if self._is_staged:
            if self._done == len(self._paths):
                for name in self.old_files:
                    del self._folder[name]
                self._record(self._done + 1)
            for shard, name in enumerate(self._names):
                if (staged := f".{name}{_STAGED}") in self._folder:
                    self._move(shard, staged)
        self._remove_leftovers()
        self._marker.remove()

    def _move(self, shard: int, staged: str) -> None:
        if self._folder._native.is_local():
            return os.replace(self._folder.path + staged, self._folder.path + self._names[shard])
        # A bucket cannot rename.
        records = ek.MapDataset.source(ek.sources.ArrayRecordDataSource(self._staged_path(shard)))
        with ek.records.ArrayRecordWriter(self._paths[shard], self._options) as writer:
            for record in records.to_iter_dataset():
                writer.write(record)
        del self._folder[staged]

    def _remove_leftovers(self) -> None:
        for name in self._find_family():
            if not self._is_old(name):
                del self._folder[name]

    def give_up(self) -> None:
        """Leaves only the old files, for a failure that a second run would meet too."""
        if self._is_staged:
            self._marker.remove()
            for name in self._names:
                del self._folder[f".{name}{_STAGED}"]
