"""Lets `keras.Model.fit`, `evaluate` and `predict` take a dataset or a DataLoader.

Keras has no way to register a kind of input. It takes anything for Grain's whose base class is
named MapDataset and has "grain" in its module's name, and then checks for Grain's own classes. So
at the moment when it reads that name, it is given an adapter that knows einkorn's too.
"""

import sys
from collections.abc import Iterator
from typing import Any


def _add_adapter(adapters: Any) -> None:
    for_grain = adapters.GrainDatasetAdapter

    class Adapter(adapters.GeneratorDataAdapter):  # type: ignore[misc]
        def __new__(cls, dataset: Any) -> Any:
            return super().__new__(cls) if isinstance(dataset, KnownToKeras) else for_grain(dataset)

        def __init__(self, dataset: Any) -> None:
            super().__init__(_as_tuples(dataset))
            # Each epoch is a new pass.
            self.generator = lambda: _as_tuples(dataset)

    adapters.GrainDatasetAdapter = Adapter


def _as_tuples(dataset: Any) -> Iterator[tuple[Any, ...]]:
    for batch in dataset:
        yield tuple(batch) if isinstance(batch, tuple | list) else (batch,)


class _ModuleName(str):
    def __str__(self) -> str:
        adapters = sys.modules.get("keras.src.trainers.data_adapters")
        if (
            getattr(getattr(adapters, "GrainDatasetAdapter", None), "__module__", __name__)
            != __name__
        ):
            _add_adapter(adapters)
        return super().__str__()


class KnownToKeras:
    __module__ = _ModuleName("einkorn.like_grain")


KnownToKeras.__name__ = "MapDataset"
