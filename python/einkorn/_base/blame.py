"""Whose fault a Python exception is, which decides whether `ignore_errors` may skip it."""

from __future__ import annotations

import errno
from collections.abc import Iterator

from einkorn import _core, errors
from einkorn._core import Blame

# With these, a record has named a file that is none, or has given a size that makes no sense.
_ERRNOS_OF_ELEMENTS = (
    *(errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP),
    *(errno.EINVAL, errno.EILSEQ, errno.EOVERFLOW),
)
_STATUSES_OF_OUTAGES = (401, 403, 408, 429, *range(500, 600))
_MOST_CAUSES = 16


def blame_for(error: BaseException) -> Blame:
    """Clients wrap a network's errors in their own, so the first cause that is telling counts."""
    blames = map(_blame_without_causes, _with_causes(error))
    return next((blame for blame in blames if blame is not None), Blame.element)


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    for _ in range(_MOST_CAUSES):
        yield error
        cause = error.__cause__ if error.__suppress_context__ else error.__context__
        if cause is None:
            return
        error = cause


def _blame_without_causes(error: BaseException) -> Blame | None:
    if isinstance(error, errors.Error):
        blames = (_core.blame_for_own_error(kind.__name__) for kind in type(error).__mro__)
        return next((blame for blame in blames if blame is not None), None)
    if isinstance(error, MemoryError | ImportError | NameError):
        return Blame.job
    if isinstance(error, ConnectionError | TimeoutError | PermissionError):
        return Blame.outage
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return Blame.element if error.errno in _ERRNOS_OF_ELEMENTS else Blame.outage
    return Blame.outage if _http_status(error) in _STATUSES_OF_OUTAGES else None


def _http_status(error: BaseException) -> object:
    """As urllib, aiohttp, requests, httpx and botocore give it. No property of a user's is run."""
    fields = vars(error)
    response = fields.get("response")
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if response is not None:
        fields = getattr(response, "__dict__", {})
    statuses = (fields.get(name) for name in ("status_code", "status", "code"))
    return next((status for status in statuses if isinstance(status, int)), None)


_core.set_blame_finder(blame_for)
