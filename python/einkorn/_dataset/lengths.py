"""Builds the stages that hold the lengths of documents."""

import weakref
from typing import Any

import numpy as np

from einkorn import _core
from einkorn._engine.chunked_arrays import is_chunked
from einkorn._engine.stage import DEFINITIONS, Stage, builds
from einkorn.errors import WrongTypeError


def _attach(lengths: Any, documents: _core.MapStage, keep_alive: list[Any]) -> Any:
    from einkorn.sources import ArrayDataSource

    if not isinstance(lengths, ArrayDataSource):
        array = lengths if is_chunked(lengths) else np.asanyarray(lengths)
        if len(array.shape) != 1:
            raise WrongTypeError(
                f"with_lengths: expected an array of one axis, not {lengths!r:.80}"
            )
        lengths = ArrayDataSource(array)
    keep_alive.append(lengths)
    return DEFINITIONS["with_lengths", False].build({"source": lengths._native}, [documents], None)


@builds("with_lengths")
def _build_with_lengths(stage: Stage, keep_alive: list[Any]) -> Any:
    [documents] = stage._lower_parents(keep_alive)
    return _attach(stage._source, documents, keep_alive)


@builds("pack")
def _build_pack(stage: Stage, keep_alive: list[Any]) -> Any:
    """The stage keeps the lengths that it has measured, so that its copies in workers need not."""

    def pack(documents: _core.MapStage) -> Any:
        return stage._definition.build(stage._arguments, [documents], weakref.ref(stage))

    [documents], keys = stage._lower_parents(keep_alive), stage._arguments["key"]
    count = _core.stage_size(documents)
    if _core.knows_lengths(documents, keys) or count > _core.max_documents:
        return pack(documents)
    if len(vars(stage).get("_measured", ())) != count or not count:
        import logging

        # A wrong argument is refused before the long pass.
        pack(DEFINITIONS["range", False].build({"start": 0, "stop": 0, "step": 1}, [], None))
        logging.getLogger("einkorn").warning(
            "pack: reading %s documents to find their lengths, which only a token file or "
            "`with_lengths` can tell, and no map or filter passes on. To avoid this, save what "
            "`measure_lengths` returns, and pass it to `with_lengths`.",
            f"{count:,}",
        )
        lengths = _core.measure_lengths(documents, keys[0])
        vars(stage)["_measured"] = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
    return pack(_attach(vars(stage)["_measured"], documents, keep_alive))
