"""How real servers differ from Amazon's and Google's, as faults for a proxy."""

import dataclasses
import gzip

from .http import Response
from .proxy import s3_error


def ignoring(*names):
    async def fault(request, forward):
        for name in names:
            request.headers.pop(name, None)
        return await forward(request)

    return fault


async def not_implemented(request, forward):
    has_condition = request.method == "PUT" and request.headers.keys() & {
        "if-match",
        "if-none-match",
    }
    return await (
        s3_error(501, "NotImplemented")(request, forward) if has_condition else forward(request)
    )


async def wants_no_quotes(request, forward):
    if request.method != "PUT":
        return await forward(request)
    if '"' in (etag := request.headers.get("if-match", "")):
        return await s3_error(412, "PreconditionFailed")(request, forward)
    request.headers |= {"if-match": f'"{etag}"'} if etag else {}
    return await forward(request)


def labelled(encoding):
    """Repeats the Content-Encoding that an uploader gave, which names no compression."""

    async def fault(request, forward):
        response = await forward(request)
        if request.method == "GET" and response.status in (200, 206):
            response.headers["content-encoding"] = encoding
        return response

    return fault


async def hides_missing_keys(request, forward):
    """What a reader gets who may not list the bucket."""
    response = await forward(request)
    return (
        await s3_error(403, "AccessDenied")(request, forward)
        if response.status == 404
        else response
    )


def joins_parts_slowly(pause, spaces=20):
    async def fault(request, forward):
        response = await forward(request)
        if request.method != "POST" or "uploadId" not in request.query:
            return response
        body = b" " * spaces + response.body.split(b"?>")[-1]
        return dataclasses.replace(response, body=body, pace=(1, pause, spaces))

    return fault


async def redirects_to_a_copy(request, forward):
    """As a hub sends its readers to a content network."""
    if not request.target.startswith("/copy/"):
        own = await forward(request)
        moved = Response(302, headers={"location": "/copy" + request.target})
        return own if own.status in (301, 404) else moved
    return await forward(dataclasses.replace(request, target=request.target.removeprefix("/copy")))


async def stored_as_gzip(request, forward):
    """GCS inflates such an object, and ignores ranges, unless the client accepts gzip."""
    request.headers.pop("range", None)
    response = await forward(request)
    if request.query.get("alt") == "media" and response.status == 200:
        del response.headers["x-goog-hash"]
        stored = gzip.compress(response.body, mtime=0)
        response.headers["x-goog-stored-content-encoding"] = "gzip"
        response.headers["x-goog-stored-content-length"] = len(stored)
        if "gzip" in request.headers.get("accept-encoding", ""):
            response.headers["content-encoding"], response.body = "gzip", stored
    return response
