"""Pickles exceptions with their tracebacks and causes, whatever their constructors take."""

from __future__ import annotations

import threading
import traceback
import types
from collections.abc import Callable
from typing import Any

from einkorn.errors import WorkerError

# A file, a function's name and a line.
_Frame = tuple[str, str, int]

_trying = threading.local()


def reduce_exception(error: BaseException, round_trip: Callable[[Any], Any]) -> Any:
    """For `reducer_override`. `round_trip` pickles and unpickles, and raises if it cannot."""
    if getattr(_trying, "error", None) is error:
        return NotImplemented

    def survives(value: Any) -> bool:
        try:
            round_trip(value)
        except Exception:
            return False
        return True

    maker: tuple[Any, ...]
    if not isinstance(error, Exception):
        # Such as SystemExit, which is about the worker, and must not end its parent.
        maker = WorkerError, (f"code in a worker process raised {error!r}",)
    elif _rebuilds_itself(error, round_trip):
        maker = error.__reduce_ex__(5)[:2]  # type: ignore[assignment]
    elif survives(type(error)):
        maker = _allocate, (type(error), tuple(a if survives(a) else repr(a) for a in error.args))
    else:
        maker = WorkerError, (f"{type(error).__qualname__}: {error}",)
    fields = {
        name: value
        for name, value in vars(error).items()
        if not isinstance(value, BaseException) and survives(value)
    }
    frames = [
        (f.f_code.co_filename, f.f_code.co_name, line)
        for f, line in traceback.walk_tb(error.__traceback__)
    ]
    state = fields, frames, error.__cause__, error.__context__, error.__suppress_context__
    return *maker, state, None, None, _restore


def _rebuilds_itself(error: BaseException, round_trip: Callable[[Any], Any]) -> bool:
    """False for a class whose constructor does not take its `args` back."""
    outer = getattr(_trying, "error", None)
    _trying.error = error
    try:
        copy = round_trip(error)
        return type(copy).__qualname__ == type(error).__qualname__ and str(copy) == str(error)
    except Exception:
        return False
    finally:
        _trying.error = outer


def _allocate(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


def _restore(error: BaseException, state: tuple[Any, ...]) -> None:
    fields, frames, cause, context, suppresses = state
    vars(error).update(fields)
    for name, value in [
        ("__traceback__", _make_traceback(frames)),
        ("__cause__", cause),
        ("__context__", context),
        ("__suppress_context__", suppresses),
    ]:
        # A frozen dataclass refuses plain assignment.
        BaseException.__setattr__(error, name, value)


def _make_traceback(frames: list[_Frame]) -> types.TracebackType | None:
    """Real frames that stand at the worker's files and lines, so that every tool can print them."""
    chain = None
    for file, name, line in reversed(frames):
        code = _stand_in.__code__.replace(
            co_filename=file, co_name=name, co_qualname=name, co_firstlineno=line or 0
        )
        generator = types.FunctionType(code, {})()
        chain = types.TracebackType(chain, generator.gi_frame, -1, line or 0)
    return chain


def _stand_in() -> Any:
    yield
