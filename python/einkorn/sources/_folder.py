"""The source of class folders."""

import os

from einkorn import _core
from einkorn.sources._classes import FolderDataSourceBase


class FolderDataSource(FolderDataSourceBase):
    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of their labels."""
        return list(map(os.fsdecode, _core.classes_of(self._native)))
