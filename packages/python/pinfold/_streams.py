"""Connections for the bytes of programs and files. The bridge's `streams` has the protocol."""

import asyncio
import json
import math
import os
import socket
import struct
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from ._connection import NO_SIGPIPE, Connection, encode, unwrap
from ._values import ExecResult, Json, StrPath, TimeoutExpired

Bytes = bytes | bytearray | memoryview
OnBytes = Callable[[Literal["stdout", "stderr"], bytes], object]

HEADER = struct.Struct(">BI")
JSON, DATA, STDERR = range(3)
END = HEADER.pack(DATA, 0)
MOST_FRAME_BYTES = 1 << 20


class _Stream:
    """One operation. Closing it kills its program."""

    def __init__(self, connection: Connection, endpoint: Json) -> None:
        connection.refuse_if_closed()
        self._connection, self._token = connection, endpoint["token"].encode()
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.setblocking(True)
            self.socket.connect(endpoint["address"])
        except OSError:
            self.socket.close()
            raise connection.broken() from None

    def close(self) -> None:
        # A forked child may have a copy of the descriptor.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def _opening(self, request: Json) -> bytes:
        self._path = request.get("path")
        try:
            text = encode(request).encode()
        except UnicodeEncodeError as cause:
            raise ValueError(f"words and paths must be valid Unicode: {cause}") from None
        return b"".join((self._token, HEADER.pack(JSON, len(text)), text))

    def result_of(self, frame: bytes) -> Any:
        # Closing kills the program, which is no result of its own.
        self._connection.refuse_if_closed()
        return unwrap(json.loads(frame), self._path)


class Stream(_Stream):
    def send(self, request: Json, content: Iterable[Bytes] = ()) -> None:
        pending = self._opening(request)
        for chunk in content:
            for header, data in _frames(chunk):
                self._send(pending + header)
                self._send(data)
                pending = b""
        self._send(pending + END)

    def receive(self) -> tuple[int, bytes]:
        kind, length = HEADER.unpack(self._exactly(HEADER.size))
        return kind, self._exactly(length)

    def result(self, sink: OnBytes | None = None) -> Any:
        while (frame := self.receive())[0] != JSON:
            if sink:
                sink("stdout" if frame[0] == DATA else "stderr", frame[1])
        return self.result_of(frame[1])

    def _send(self, data: Bytes) -> None:
        try:
            self.socket.sendall(data, NO_SIGPIPE)
        except ConnectionError:
            raise self._connection.broken() from None

    def _exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            try:
                more = self.socket.recv(count - len(data), socket.MSG_WAITALL)
            except ConnectionError:
                more = b""
            if not more:
                raise self._connection.broken()
            data += more
        return data


class AsyncStream(_Stream):
    def __init__(self, connection: Connection, endpoint: Json) -> None:
        self._loop = asyncio.get_running_loop()
        super().__init__(connection, endpoint)
        self.socket.setblocking(False)

    async def send(
        self, request: Json, content: Iterable[Bytes] | AsyncIterable[Bytes] = ()
    ) -> None:
        pending = self._opening(request)

        async def forward(chunk: Bytes) -> None:
            nonlocal pending
            for header, data in _frames(chunk):
                await self._send(pending + header)
                await self._send(data)
                pending = b""

        if isinstance(content, AsyncIterable):
            async for chunk in content:
                await forward(chunk)
        else:
            for chunk in content:
                await forward(chunk)
        await self._send(pending + END)

    async def receive(self) -> tuple[int, bytes]:
        kind, length = HEADER.unpack(await self._exactly(HEADER.size))
        if length > 4096:
            # While there is data the loop is never entered, so a flood would starve other tasks.
            await asyncio.sleep(0)
        return kind, await self._exactly(length)

    async def result(self, sink: OnBytes | None = None) -> Any:
        while (frame := await self.receive())[0] != JSON:
            if sink:
                sink("stdout" if frame[0] == DATA else "stderr", frame[1])
        return self.result_of(frame[1])

    async def _send(self, data: Bytes) -> None:
        try:
            await self._loop.sock_sendall(self.socket, data)
        except ConnectionError:
            raise self._connection.broken() from None

    async def _exactly(self, count: int) -> bytes:
        parts = []
        while count:
            try:
                parts.append(await self._loop.sock_recv(self.socket, count))
            except ConnectionError:
                parts.append(b"")
            if not parts[-1]:
                raise self._connection.broken()
            count -= len(parts[-1])
        return b"".join(parts)


def _frames(chunk: Bytes) -> Iterator[tuple[bytes, memoryview]]:
    view = memoryview(chunk).cast("B")
    for start in range(0, len(view), MOST_FRAME_BYTES):
        data = view[start : start + MOST_FRAME_BYTES]
        yield HEADER.pack(DATA, len(data)), data


class Execution:
    """The request of an `exec`, and what the program has printed."""

    def __init__(
        self,
        request: Json,
        stdin: Bytes | str | None,
        timeout: float | None,
        on_output: OnBytes | None,
    ) -> None:
        if timeout is not None and not (math.isfinite(timeout) and timeout >= 0):
            raise ValueError(f"timeout must be finite and not negative, not {timeout!r}")
        milliseconds = None if timeout is None else min(math.ceil(timeout * 1000), 1 << 62)
        self.request = {"method": "exec", **request, "timeout_ms": milliseconds}
        self.input = [] if stdin is None else [stdin.encode() if isinstance(stdin, str) else stdin]
        self._timeout = timeout
        printed: dict[str, list[bytes]] = {"stdout": [], "stderr": []}
        self._printed = printed
        self.take: OnBytes = on_output or (lambda name, data: printed[name].append(data))

    def result(self, ending: Json) -> ExecResult:
        stdout, stderr = map(b"".join, self._printed.values())
        if ending["timed_out"]:
            raise TimeoutExpired(f"The command timed out after {self._timeout} s.", stdout, stderr)
        return ExecResult(ending["exit_code"], stdout, stderr, tuple(ending["notices"]))


def program(argv: Sequence[StrPath], env: Mapping[str, str] | None, cwd: StrPath | None) -> Json:
    if isinstance(argv, str | bytes):
        raise TypeError(f'argv is a list of words, such as ["sh", "-c", {argv!r:.80}]')
    return {"argv": [os.fspath(word) for word in argv], "env": env or {}, "cwd": cwd}


def on_path(method: str, path: StrPath, **details: object) -> Json:
    return {"method": method, "path": os.fspath(path), **details}


def pipes_of(stdin: bool, pty: object) -> list[str]:
    return ["stdin", "stdout"] if pty else ["stdin"] * stdin + ["stdout", "stderr"]
