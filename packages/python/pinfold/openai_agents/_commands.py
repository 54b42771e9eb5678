"""Commands that outlast one call of `exec_command`."""

import asyncio
import codecs
from contextlib import suppress

from .. import AsyncProcess
from .._mailbox import keep_running

# The rest waits for the next call, and the command with it.
MOST_BYTES_A_CALL = 1 << 20


class Command:
    """A process whose output is all in `stdout`."""

    def __init__(self, process: AsyncProcess) -> None:
        self.process = process
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._reading = asyncio.Lock()
        self._unread = bytearray()

    async def collect(self, seconds: float) -> tuple[str, int | None]:
        """What it prints within that time, and its exit code once there is no more to show."""
        async with self._reading:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._read(), seconds)
            code = self.process.exit_code if len(self._unread) < MOST_BYTES_A_CALL else None
            text = self._decode(bytes(self._unread), code is not None)
            self._unread.clear()
            if code is not None:
                keep_running(self._discard())
            return text, code

    async def _read(self) -> None:
        while len(self._unread) < MOST_BYTES_A_CALL:
            if not (data := await self.process.stdout.read(MOST_BYTES_A_CALL)):
                await self.process.wait()
                return
            self._unread += data

    async def _discard(self) -> None:
        """What it left in the background would die of a closed pipe."""
        async with self.process:
            while await self.process.stdout.read(MOST_BYTES_A_CALL):
                pass
