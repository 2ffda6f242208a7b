"""A small HTTP/1.1 server on a thread, which can also misbehave."""

import asyncio
import contextlib
import dataclasses
import json
import socket
import struct
import threading
import urllib.parse


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict  # With names in lower case.
    body: bytes = b""

    @property
    def path(self):
        return urllib.parse.unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclasses.dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)
    cut_at: int | None = None  # The connection closes after this many bytes of the whole message.
    pace: tuple = (0, 0, 0)  # The body begins with this many bytes, this pause, and that often.


class ResetConnection(Exception):
    """Raise it in place of a response."""


def json_response(value, status=200):
    return Response(status, json.dumps(value).encode(), {"content-type": "application/json"})


async def read_head(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
    pairs = (line.partition(":") for line in lines)
    return first.split(" ", 2), {name.lower(): value.strip() for name, _, value in pairs}


async def read_body(reader, headers):
    if headers.pop("transfer-encoding", "") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    parts = []
    while size := int(await reader.readline(), 16):
        parts.append((await reader.readexactly(size + 2))[:-2])
    await reader.readline()
    return b"".join(parts)


def format_message(first, headers, body):
    lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


class Server:
    """Answers with `respond`, which is given or overridden. It runs one call at a time, except
    where a call awaits."""

    def __init__(self, respond=None, *, tls=None):
        self._respond = respond
        self.connections = 0
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2048, ssl=tls, limit=1 << 20)
        )
        self.port = self._listener.sockets[0].getsockname()[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def respond(self, request):
        return self._respond(request)

    async def _serve(self, reader, writer):
        self.connections += 1
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    pass
        except ResetConnection:
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        finally:
            writer.close()

    async def _exchange(self, reader, writer):
        (method, target, _), headers = await read_head(reader)
        if headers.pop("expect", None):
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request = Request(method, target, headers, await read_body(reader, headers))
        response = await self.respond(request)
        headers = {"content-length": len(response.body), **response.headers}
        body = b"" if method == "HEAD" else response.body
        message = format_message(f"HTTP/1.1 {response.status} Status", headers, body)
        sent = len(message) - len(body) if response.pace[2] else 0
        writer.write(message[:sent])
        size, pause, times = response.pace
        for _ in range(times):
            writer.write(message[sent : sent + size])
            sent += size
            await asyncio.sleep(pause)
        writer.write(message[sent : response.cut_at])
        await writer.drain()
        return response.cut_at is None

    async def _stop(self):
        self._listener.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
