"""The sandbox for asyncio."""

from __future__ import annotations

import asyncio
import builtins
import inspect
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _drafts, _handle, _streams
from ._callbacks import AsyncApprover, Callbacks, log
from ._connection import Connection, unwrap
from ._drafts import Draft, DraftDiff, Merged
from ._handle import Handle, OnOutput
from ._mailbox import AsyncMailbox, keep_running
from ._options import Options, for_sandbox
from ._process import AsyncProcess
from ._streams import AsyncStream, Bytes, OnBytes
from ._values import (
    Entry,
    Error,
    Event,
    ExecResult,
    Grant,
    HeldChange,
    Json,
    Step,
    StrPath,
    Undone,
    from_json,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSandbox(Handle):
    """`Sandbox` for asyncio. Open it with `async with` or `await`, and keep it on that loop."""

    _attendant: _Attendant | None = None

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        approver: AsyncApprover | None = None,
        on_event: Callable[[Event], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._prepare(workspace, Callbacks((), approver, on_event), for_sandbox(options))

    async def exec(
        self,
        argv: Sequence[StrPath],
        *,
        stdin: Bytes | str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        on_output: OnBytes | None = None,
    ) -> ExecResult:
        """Runs a program to its end, with no shell and no command rule. Cancelling kills it."""
        execution = _streams.Execution(_streams.program(argv, env, cwd), stdin, timeout, on_output)
        return execution.result(
            await self._operate(execution.request, execution.input, execution.take)
        )

    async def spawn(
        self,
        argv: Sequence[StrPath],
        *,
        stdin: bool = False,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        pty: bool | tuple[int, int] = False,
    ) -> AsyncProcess:
        """Starts a program. `stdin` keeps its input open. `pty` may give columns and rows."""
        size = (80, 24) if pty is True else pty or None
        program = _streams.program(argv, env, cwd)
        with ExitStack() as on_failure:

            async def connect(request: Json) -> tuple[AsyncStream, Any]:
                stream = on_failure.enter_context(closing(await self._stream()))
                await stream.send(request)
                return stream, await stream.result()

            control, number = await connect(
                {"method": "spawn", **program, "stdin": stdin, "pty": size}
            )
            pipes = {
                name: (await connect({"method": "attach", "process": number, "pipe": name}))[0]
                for name in _streams.pipes_of(stdin, pty)
            }
            resize = {"method": "resize", "process": number}
            process = AsyncProcess(control, lambda *size: self._operate({**resize, "size": size}))
            await process._start(pipes)
            on_failure.pop_all()
        return process

    async def read_bytes(self, path: StrPath, *, limit: int | None = None) -> bytes:
        """A file's content as commands see it, or its first `limit` bytes."""
        if limit is not None and limit < 0:
            raise ValueError(f"limit must not be negative, not {limit}")
        parts, size = [], 0
        async with aclosing(self.read_chunks(path)) as chunks:
            async for chunk in chunks:
                parts.append(chunk)
                size += len(chunk)
                if limit is not None and size >= limit:
                    break
        return b"".join(parts)[:limit]

    async def read_chunks(self, path: StrPath) -> AsyncGenerator[bytes, None]:
        """A file's content, a piece at a time."""
        request = _streams.on_path("read", path)
        with closing(await self._stream()) as stream:
            await stream.send(request)
            while (frame := await stream.receive())[0] != _streams.JSON:
                yield frame[1]
            stream.result_of(frame[1])

    async def write_bytes(
        self, path: StrPath, content: Bytes | Iterable[Bytes] | AsyncIterable[Bytes]
    ) -> None:
        """Creates or overwrites a file, and the folders above it. It may come in pieces."""
        if isinstance(content, str):
            raise TypeError("write_bytes takes bytes: encode the text first")
        pieces = [content] if isinstance(content, Bytes) else content
        await self._operate(_streams.on_path("write", path), pieces)

    async def stat(self, path: StrPath) -> Entry:
        """What a path leads to, through symlinks."""
        return from_json(Entry, await self._operate(_streams.on_path("stat", path)))

    async def list(self, path: StrPath = ".") -> builtins.list[Entry]:
        """A folder's entries by name, without the hidden ones. A symlink is listed as itself."""
        return [from_json(Entry, it) for it in await self._operate(_streams.on_path("list", path))]

    async def make_dir(self, path: StrPath) -> None:
        """Creates a folder and those above it, unless it is there."""
        await self._operate(_streams.on_path("make_dir", path))

    async def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        """Removes a file or a symlink. With `recursive`, also a folder and all that it holds."""
        await self._operate(_streams.on_path("remove", path, recursive=recursive))

    async def publish(self, port: int) -> int:
        """Lets the host reach a server in the sandbox. Gives its port on the host's loopback."""
        return int(await self._request({"method": "publish", "port": port}))

    async def grant(self, grant: Grant) -> None:
        """Widens the policy at once, for running jobs too."""
        await self._request(_handle.grant(grant))

    async def revoke(self, root: StrPath) -> bool:
        """Withdraws a granted root, and says whether there was one. Jobs are lost."""
        return bool(await self._request({"method": "revoke", "path": root}))

    async def review(self) -> builtins.list[HeldChange]:
        """The changes to what the host would run that wait for the user, by path."""
        changes = await self._request({"method": "review", "action": "changes"})
        return [from_json(HeldChange, change) for change in changes]

    async def accept(self, change: HeldChange) -> None:
        """Writes to the host exactly what a change from the latest `review()` shows."""
        await self._request(_handle.decide("accept", change))

    async def reject(self, change: HeldChange) -> str | None:
        """Drops such a change. Gives a warning for the user if git still has its content."""
        warning: str | None = await self._request(_handle.decide("reject", change))
        return warning

    async def steps(self) -> builtins.list[Step]:
        """The workspace's steps, newest first, whichever process made them."""
        return [from_json(Step, step) for step in await self._request(_handle.timeline("steps"))]

    async def diff(self, step: int | None = None) -> str:
        """A unified diff of the step with that id, or else of the latest that still stands."""
        return str(await self._request(_handle.timeline("diff", step=step)))

    async def undo(self, *paths: StrPath, to: int | None = None) -> Undone | None:
        """Takes back the latest step, or the step `to` and all later ones. `paths` limit it.

        What you have changed since is left alone. `None` means that there was no step.
        """
        return _handle.undone(await self._request(_handle.undo(paths, to)))

    async def redo(self) -> Undone | None:
        """Brings back what the last undo took, unless a step has followed it."""
        return _handle.undone(await self._request(_handle.timeline("redo")))

    async def working_dir(self) -> Path:
        """Where commands start: `workspace`, except in a draft on a backend without mounts."""
        if self.draft and not self._working_dir:
            self._working_dir = _drafts.folder_in(await self.exec(_drafts.PWD))
        return self._working_dir or self.workspace

    async def drafts(self) -> builtins.list[Draft]:
        """The workspace's drafts, whichever process made them."""
        return _drafts.statuses(await self._request(_drafts.request("list")))

    async def fork(self, name: str, *, source: str | None = None) -> None:
        """Makes a draft of the files as this sandbox has them now, or of the draft `source`."""
        await self._request(_drafts.request("fork", name, source=source))

    async def diff_draft(self, name: str | None = None) -> DraftDiff:
        """What a draft, by default this sandbox's own, has that is not applied."""
        return _drafts.diff(await self._request(_drafts.request("diff", name)))

    async def apply_draft(
        self, name: str | None = None, *, paths: Sequence[StrPath] | None = None
    ) -> Merged:
        """Merges a draft, or only `paths`, into the workspace. A conflict changes nothing."""
        return from_json(Merged, await self._request(_drafts.apply(name, paths)))

    async def update_draft(self, name: str | None = None) -> Merged:
        """Merges the workspace's changes into a draft, with markers where they conflict."""
        return from_json(Merged, await self._request(_drafts.request("update", name)))

    async def drop_draft(self, name: str) -> None:
        """Drops a draft, with any work that is not applied. No sandbox may be open in it."""
        await self._request(_drafts.request("drop", name))

    async def restore_draft(self, name: str) -> None:
        """Brings back a dropped draft, for as long as undo keeps steps."""
        await self._request(_drafts.request("restore", name))

    async def close(self) -> None:
        """Ends every process and removes `$TMPDIR`. Nothing runs afterwards."""
        if self._attendant:
            self._connection.hang_up()
            await asyncio.to_thread(self._connection.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if not self._attendant:
            background = AsyncMailbox()
            self._connect(background.put)
            self._attendant = _Attendant(self._callbacks, self._connection)
            self._attendant.serve(background)
            try:
                self._take_in(await self._request(self._opening))
                self._after_opening()
            except BaseException:
                await self.close()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @classmethod
    def _sharing(cls, owner: Handle) -> Self:
        shared = cls.__new__(cls)
        # It holds the owner, whose collection would end the process.
        vars(shared).update(vars(owner), _owner=owner)
        shared._attendant = _Attendant(owner._callbacks, owner._connection)
        return shared

    def _after_opening(self) -> None:
        pass

    async def _stream(self) -> AsyncStream:
        self._endpoint = self._endpoint or await self._request({"method": "streams"})
        return AsyncStream(self._connection, self._endpoint)

    async def _operate(
        self,
        request: Json,
        content: Iterable[Bytes] | AsyncIterable[Bytes] = (),
        sink: OnBytes | None = None,
    ) -> Any:
        with closing(await self._stream()) as stream:
            await stream.send(request, content)
            return await stream.result(sink)

    def _opened(self) -> _Attendant:
        if not self._attendant:
            raise Error(f"open the {type(self).__name__} first, with `async with` or `await`")
        return self._attendant

    async def _request(self, request: Json) -> Any:
        return unwrap(await self._exchange(request))

    async def _exchange(self, request: Json, on_output: OnOutput = None) -> Json:
        attendant, mailbox = self._opened(), AsyncMailbox()
        with self._connection.request(request, mailbox.put):
            return await attendant.attend(mailbox, on_output)


class _Attendant:
    """Runs callbacks. It holds no reference to its toolbox, which can then be collected."""

    def __init__(self, callbacks: Callbacks, connection: Connection) -> None:
        self._callbacks, self._connection = callbacks, connection
        self._answering: dict[int, asyncio.Task[None]] = {}

    def serve(self, background: AsyncMailbox) -> None:
        if self._callbacks.tools or self._callbacks.approver or self._callbacks.on_event:
            keep_running(self._serve(background))

    async def attend(self, mailbox: AsyncMailbox, on_output: OnOutput = None) -> Json:
        """Handles what comes before the answer."""
        while True:
            message = await mailbox.get()
            if "ask" in message:
                self._answering[message["ask"]] = keep_running(self._answer(message))
            elif "withdrawn" in message:
                if task := self._answering.pop(message["withdrawn"], None):
                    task.cancel()
            elif "output" in message:
                await _tell(on_output, message["output"])
            elif "event" in message:
                await _tell(self._callbacks.on_event, message["event"])
            else:
                return message

    async def _serve(self, background: AsyncMailbox) -> None:
        """Handles what no call waits for, until the bridge ends."""
        while True:
            try:
                await self.attend(background)
                break
            except Exception:
                log.exception("on_event failed")
        for task in self._answering.values():
            task.cancel()

    async def _answer(self, question: Json) -> None:
        if question["ask"] in self._connection.questions:
            self._connection.reply(question["ask"], await self._callbacks.answer_async(question))
        self._answering.pop(question["ask"], None)


async def _tell(callback: Callable[[Any], object] | None, news: object) -> None:
    if callback and inspect.isawaitable(pending := callback(news)):
        await pending
