"""Answers that an event loop reads by itself.

Waking the connection's thread, and being woken by it, would add a good part of a quick call's time.
"""

import asyncio
import socket
import weakref

from ._connection import Connection, Deliver, parse


class DirectAnswers:
    """Reads the answers to requests with `direct`. All else still comes by way of the thread."""

    def __init__(self, connection: Connection) -> None:
        self.loop = asyncio.get_running_loop()
        self.waiting: dict[int, Deliver] = {}
        self._unfinished: list[bytes] = []
        self._stream = connection.lend_direct_stream()
        self._close = weakref.finalize(self, self._stream.close)
        self.loop.add_reader(self._stream.fileno(), self._read)
        # uvloop has just changed that, for the connection's own descriptor too.
        self._stream.setblocking(True)

    def _read(self) -> None:
        try:
            chunk = self._stream.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        if not chunk:
            # The thread tells those who wait how the bridge ended.
            return self.stop()
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0], self._unfinished = b"".join((*self._unfinished, lines[0])), []
        if rest:
            self._unfinished.append(rest)
        for line in lines:
            answer = parse(line)
            if deliver := self.waiting.get(answer["id"]):
                deliver(answer)

    def stop(self) -> None:
        if self._stream.fileno() >= 0:
            self.loop.remove_reader(self._stream.fileno())
        self._close()
