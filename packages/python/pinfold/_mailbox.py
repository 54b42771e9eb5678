"""Queues from the connection's reader to a thread or a task."""

import asyncio
import queue
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ._values import Json, T

# While this much waits, live output is dropped, so that a flood takes bounded memory.
BACKLOG = 4 << 20
MESSAGE_OVERHEAD = 256


def _droppable_size(message: Json) -> int:
    event = message.get("event", {})
    while event.get("type") == "child":
        event = event["event"]
    if event.get("type") in ("tool_output", "network"):
        return MESSAGE_OVERHEAD + len(event.get("text", ""))
    return MESSAGE_OVERHEAD + len(message["output"]) if "output" in message else 0


class _Bounded:
    # Each count has one writer, so neither needs a lock.
    _admitted = _taken = 0

    def _admits(self, message: Json) -> bool:
        if size := _droppable_size(message):
            if self._admitted - self._taken > BACKLOG:
                return False
            self._admitted += size
        return True

    def _take(self, message: Json) -> Json:
        self._taken += _droppable_size(message)
        return message


class Mailbox(_Bounded):
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Json] = queue.SimpleQueue()

    def put(self, message: Json) -> None:
        if self._admits(message):
            self._queue.put(message)

    def get(self) -> Json:
        return self._take(self._queue.get())


class AsyncMailbox(_Bounded):
    """For one task."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._messages: deque[Json] = deque()
        self._arrival: asyncio.Future[None] | None = None

    def put(self, message: Json) -> None:
        if self._admits(message):
            # A loop that has closed has nobody waiting.
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self.put_from_loop, message)

    def put_from_loop(self, message: Json) -> None:
        self._messages.append(message)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def get(self) -> Json:
        if not self._messages:
            self._arrival = self.loop.create_future()
            await self._arrival
        return self._take(self._messages.popleft())


# The loop holds its tasks only weakly.
_tasks: set[asyncio.Task[Any]] = set()


def keep_running(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task
