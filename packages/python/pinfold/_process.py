"""Programs that run while the application talks to them."""

from __future__ import annotations

import asyncio
import functools
import io
import select
import socket
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, cast

from ._mailbox import keep_running
from ._streams import AsyncStream, Stream
from ._values import Error, Json

if TYPE_CHECKING:
    from typing_extensions import Self

CHUNK = 1 << 16


class Process:
    """A program from `Sandbox.spawn`. It waits whenever its output is left unread.

    Leaving a `with` block kills it and closes its streams.
    """

    stdin: BinaryIO | None
    """Present with `stdin=True`, or on a terminal. Flush it after a write."""
    stdout: io.BufferedReader
    stderr: io.BufferedReader
    """Empty on a terminal, where all output is in `stdout`."""
    exit_code: int | None
    """Set by `wait` and `kill`. A signal gives 128 plus its number."""

    def __init__(
        self, control: Stream, pipes: Mapping[str, Stream], resize: Callable[[int, int], object]
    ) -> None:
        self._control, self._resize, self._waiting = control, resize, threading.Lock()
        self.exit_code = None
        self.stdin = (
            cast(BinaryIO, pipes["stdin"].socket.makefile("wb")) if "stdin" in pipes else None
        )
        self.stdout, self.stderr = _reader(pipes.get("stdout")), _reader(pipes.get("stderr"))
        for pipe in pipes.values():
            # Its file keeps it open.
            pipe.socket.close()
        weakref.finalize(self, control.socket.close)

    def wait(self, timeout: float | None = None) -> int:
        """Its exit code. After `timeout` seconds this raises `TimeoutError`, and it runs on."""
        started = time.monotonic()
        if self._waiting.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            try:
                left = None if timeout is None else max(0, started + timeout - time.monotonic())
                self._collect(left)
            finally:
                self._waiting.release()
        if self.exit_code is None:
            raise TimeoutError(f"The program still runs after {timeout} s.")
        return self.exit_code

    def kill(self) -> None:
        """Kills it and every descendant, unless it has ended. Returns when they are gone."""
        with suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_WR)
        with suppress(Error):
            self.wait()

    def resize(self, columns: int, rows: int) -> None:
        """Changes the size of its terminal."""
        self._resize(columns, rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for file in filter(None, (self.stdin, self.stdout, self.stderr)):
            with suppress(ConnectionError):
                file.close()

    def _has_ended(self) -> bool:
        with suppress(TimeoutError, Error):
            self.wait(0)
        return self.exit_code is not None

    def _collect(self, timeout: float | None) -> None:
        if self.exit_code is None:
            poll = select.poll()
            poll.register(self._control.socket, select.POLLIN)
            if poll.poll(None if timeout is None else timeout * 1000):
                self.exit_code = self._control.result()["exit_code"]
                self._control.close()


def _reader(pipe: Stream | None) -> io.BufferedReader:
    return io.BufferedReader(pipe.socket.makefile("rb", 0) if pipe else io.BytesIO(), CHUNK)


class AsyncProcess:
    """`Process` for asyncio, whose streams are asyncio's."""

    stdin: asyncio.StreamWriter | None
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    exit_code: int | None
    """Set when it has ended."""

    def __init__(self, control: AsyncStream, resize: Callable[[int, int], Awaitable[object]]):
        self._control, self._resize = control, resize
        self._transports: list[asyncio.BaseTransport] = []
        self.stdin = self.exit_code = None
        self.stdout, self.stderr = asyncio.StreamReader(CHUNK * 4), asyncio.StreamReader(CHUNK * 4)

    async def wait(self) -> int:
        """Its exit code. Cancelling this leaves it running."""
        ending = await asyncio.shield(self._ending)
        if isinstance(ending, Error):
            raise ending
        return int(ending["exit_code"])

    async def kill(self) -> None:
        """Kills it and every descendant, unless it has ended. Returns when they are gone."""
        with suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_WR)
        await asyncio.shield(self._ending)

    async def resize(self, columns: int, rows: int) -> None:
        """Changes the size of its terminal."""
        await self._resize(columns, rows)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._transports:
            transport.close()
        await self.kill()

    async def _start(self, pipes: Mapping[str, AsyncStream]) -> None:
        loop = asyncio.get_running_loop()
        if "stdin" in pipes:
            _, self.stdin = await asyncio.open_unix_connection(sock=pipes["stdin"].socket)
        for name, reader in (("stdout", self.stdout), ("stderr", self.stderr)):
            if name in pipes:
                protocol = functools.partial(_Output, reader)
                transport, _ = await loop.create_unix_connection(protocol, sock=pipes[name].socket)
                self._transports.append(transport)
            else:
                reader.feed_eof()
        self._ending = keep_running(self._follow())

    async def _follow(self) -> Json | Error:
        try:
            ending: Json = await self._control.result()
            self.exit_code = ending["exit_code"]
            return ending
        except Error as cause:
            return cause
        finally:
            self._control.close()
            if self.stdin:
                self.stdin.close()


class _Output(asyncio.StreamReaderProtocol):
    """Closes its socket at the end of the output."""

    def eof_received(self) -> bool:
        super().eof_received()
        return False
