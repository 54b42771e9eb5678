"""The blocking sandbox."""

from __future__ import annotations

import builtins
import threading
from collections.abc import (
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _drafts, _handle, _streams
from ._async_sandbox import AsyncSandbox
from ._callbacks import Approver, Callbacks, log
from ._connection import Connection, unwrap
from ._drafts import Draft, DraftDiff, Merged
from ._handle import Handle, OnOutput
from ._mailbox import Mailbox
from ._options import Options, for_sandbox
from ._process import Process
from ._streams import Bytes, OnBytes, Stream
from ._values import (
    Entry,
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


class Sandbox(Handle):
    """Programs and files under a policy. Threads may share it.

    Closing it ends every process that it started. So does losing the last reference to it, or the
    end of the interpreter. Paths start in the workspace.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        approver: Approver | None = None,
        on_event: Callable[[Event], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._open(workspace, Callbacks((), approver, on_event), for_sandbox(options))

    def exec(
        self,
        argv: Sequence[StrPath],
        *,
        stdin: Bytes | str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        on_output: OnBytes | None = None,
    ) -> ExecResult:
        """Runs a program to its end, with no shell and no command rule.

        `on_output` gets each stream's name and bytes as they come, in place of the result.
        After `timeout` seconds the program is killed, and `TimeoutExpired` is raised.
        """
        execution = _streams.Execution(_streams.program(argv, env, cwd), stdin, timeout, on_output)
        return execution.result(self._operate(execution.request, execution.input, execution.take))

    def spawn(
        self,
        argv: Sequence[StrPath],
        *,
        stdin: bool = False,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        pty: bool | tuple[int, int] = False,
    ) -> Process:
        """Starts a program. `stdin` keeps its input open. `pty` may give columns and rows."""
        size = (80, 24) if pty is True else pty or None
        program = _streams.program(argv, env, cwd)
        with ExitStack() as on_failure:

            def connect(request: Json) -> tuple[Stream, Any]:
                stream = on_failure.enter_context(closing(self._stream()))
                stream.send(request)
                return stream, stream.result()

            control, number = connect({"method": "spawn", **program, "stdin": stdin, "pty": size})
            pipes = {
                name: (connect({"method": "attach", "process": number, "pipe": name}))[0]
                for name in _streams.pipes_of(stdin, pty)
            }
            resize = {"method": "resize", "process": number}
            process = Process(control, pipes, lambda *size: self._operate({**resize, "size": size}))
            # A server needs no variable to hold it.
            self._processes -= {it for it in self._processes.copy() if it._has_ended()}
            self._processes.add(process)
            on_failure.pop_all()
        return process

    def read_bytes(self, path: StrPath, *, limit: int | None = None) -> bytes:
        """A file's content as commands see it, or its first `limit` bytes."""
        if limit is not None and limit < 0:
            raise ValueError(f"limit must not be negative, not {limit}")
        parts, size = [], 0
        with closing(self.read_chunks(path)) as chunks:
            for chunk in chunks:
                parts.append(chunk)
                size += len(chunk)
                if limit is not None and size >= limit:
                    break
        return b"".join(parts)[:limit]

    def read_chunks(self, path: StrPath) -> Generator[bytes, None, None]:
        """A file's content, a piece at a time."""
        request = _streams.on_path("read", path)
        with closing(self._stream()) as stream:
            stream.send(request)
            while (frame := stream.receive())[0] != _streams.JSON:
                yield frame[1]
            stream.result_of(frame[1])

    def write_bytes(self, path: StrPath, content: Bytes | Iterable[Bytes]) -> None:
        """Creates or overwrites a file, and the folders above it. It may come in pieces."""
        if isinstance(content, str):
            raise TypeError("write_bytes takes bytes: encode the text first")
        pieces = [content] if isinstance(content, Bytes) else content
        self._operate(_streams.on_path("write", path), pieces)

    def stat(self, path: StrPath) -> Entry:
        """What a path leads to, through symlinks."""
        return from_json(Entry, self._operate(_streams.on_path("stat", path)))

    def list(self, path: StrPath = ".") -> builtins.list[Entry]:
        """A folder's entries by name, without the hidden ones. A symlink is listed as itself."""
        return [from_json(Entry, it) for it in self._operate(_streams.on_path("list", path))]

    def make_dir(self, path: StrPath) -> None:
        """Creates a folder and those above it, unless it is there."""
        self._operate(_streams.on_path("make_dir", path))

    def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        """Removes a file or a symlink. With `recursive`, also a folder and all that it holds."""
        self._operate(_streams.on_path("remove", path, recursive=recursive))

    def publish(self, port: int) -> int:
        """Lets the host reach a server in the sandbox. Gives its port on the host's loopback."""
        return int(self._request({"method": "publish", "port": port}))

    def grant(self, grant: Grant) -> None:
        """Widens the policy at once, for running jobs too."""
        self._request(_handle.grant(grant))

    def revoke(self, root: StrPath) -> bool:
        """Withdraws a granted root, and says whether there was one. Jobs are lost."""
        return bool(self._request({"method": "revoke", "path": root}))

    def review(self) -> builtins.list[HeldChange]:
        """The changes to what the host would run that wait for the user, by path."""
        changes = self._request({"method": "review", "action": "changes"})
        return [from_json(HeldChange, change) for change in changes]

    def accept(self, change: HeldChange) -> None:
        """Writes to the host exactly what a change from the latest `review()` shows."""
        self._request(_handle.decide("accept", change))

    def reject(self, change: HeldChange) -> str | None:
        """Drops such a change. Gives a warning for the user if git still has its content."""
        warning: str | None = self._request(_handle.decide("reject", change))
        return warning

    def steps(self) -> builtins.list[Step]:
        """The workspace's steps, newest first, whichever process made them."""
        return [from_json(Step, step) for step in self._request(_handle.timeline("steps"))]

    def diff(self, step: int | None = None) -> str:
        """A unified diff of the step with that id, or else of the latest that still stands."""
        return str(self._request(_handle.timeline("diff", step=step)))

    def undo(self, *paths: StrPath, to: int | None = None) -> Undone | None:
        """Takes back the latest step, or the step `to` and all later ones. `paths` limit it.

        What you have changed since is left alone. `None` means that there was no step.
        """
        return _handle.undone(self._request(_handle.undo(paths, to)))

    def redo(self) -> Undone | None:
        """Brings back what the last undo took, unless a step has followed it."""
        return _handle.undone(self._request(_handle.timeline("redo")))

    def working_dir(self) -> Path:
        """Where commands start: `workspace`, except in a draft on a backend without mounts."""
        if self.draft and not self._working_dir:
            self._working_dir = _drafts.folder_in(self.exec(_drafts.PWD))
        return self._working_dir or self.workspace

    def drafts(self) -> builtins.list[Draft]:
        """The workspace's drafts, whichever process made them."""
        return _drafts.statuses(self._request(_drafts.request("list")))

    def fork(self, name: str, *, source: str | None = None) -> None:
        """Makes a draft of the files as this sandbox has them now, or of the draft `source`."""
        self._request(_drafts.request("fork", name, source=source))

    def diff_draft(self, name: str | None = None) -> DraftDiff:
        """What a draft, by default this sandbox's own, has that is not applied."""
        return _drafts.diff(self._request(_drafts.request("diff", name)))

    def apply_draft(
        self, name: str | None = None, *, paths: Sequence[StrPath] | None = None
    ) -> Merged:
        """Merges a draft, or only `paths`, into the workspace. A conflict changes nothing."""
        return from_json(Merged, self._request(_drafts.apply(name, paths)))

    def update_draft(self, name: str | None = None) -> Merged:
        """Merges the workspace's changes into a draft, with markers where they conflict."""
        return from_json(Merged, self._request(_drafts.request("update", name)))

    def drop_draft(self, name: str) -> None:
        """Drops a draft, with any work that is not applied. No sandbox may be open in it."""
        self._request(_drafts.request("drop", name))

    def restore_draft(self, name: str) -> None:
        """Brings back a dropped draft, for as long as undo keeps steps."""
        self._request(_drafts.request("restore", name))

    def as_async(self) -> AsyncSandbox:
        """This very sandbox, for use on any event loop. Closing either closes both."""
        return AsyncSandbox._sharing(self)

    def close(self) -> None:
        """Ends every process and removes `$TMPDIR`. Nothing runs afterwards."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(
        self, workspace: StrPath | None, callbacks: Callbacks, options: Mapping[str, Any]
    ) -> None:
        callbacks.refuse_async("AsyncSandbox, AsyncToolbox or AsyncSession")
        self._prepare(workspace, callbacks, options)
        self._processes: set[Process] = set()
        background, listens = Mailbox(), callbacks.approver or callbacks.on_event
        self._connect(background.put if listens else lambda _: None)
        try:
            self._take_in(self._request(self._opening))
            if listens:
                _on_thread(_serve, background, callbacks, self._connection)
        except BaseException:
            self.close()
            raise

    def _stream(self) -> Stream:
        self._endpoint = self._endpoint or self._request({"method": "streams"})
        return Stream(self._connection, self._endpoint)

    def _operate(
        self, request: Json, content: Iterable[Bytes] = (), sink: OnBytes | None = None
    ) -> Any:
        with closing(self._stream()) as stream:
            stream.send(request, content)
            return stream.result(sink)

    def _request(self, request: Json) -> Any:
        return unwrap(self._exchange(request))

    def _exchange(self, request: Json, on_output: OnOutput = None) -> Json:
        mailbox = Mailbox()
        with self._connection.request(request, mailbox.put):
            return self._attend(mailbox, on_output)

    def _attend(self, mailbox: Mailbox, on_output: OnOutput = None) -> Json:
        """Handles what comes before the answer."""
        while True:
            message = mailbox.get()
            if "ask" in message:
                _answer(message, self._callbacks, self._connection)
            elif "output" in message:
                if on_output:
                    on_output(message["output"])
            elif "event" in message:
                if self._callbacks.on_event:
                    self._callbacks.on_event(message["event"])
            else:
                return message


def _answer(question: Json, callbacks: Callbacks, connection: Connection) -> None:
    if question["ask"] in connection.questions:
        connection.reply(question["ask"], callbacks.answer(question))


def _serve(mailbox: Mailbox, callbacks: Callbacks, connection: Connection) -> None:
    """Handles what no call waits for, until the bridge ends."""
    while "error" not in (message := mailbox.get()):
        if "ask" in message:
            _on_thread(_answer, message, callbacks, connection)
        elif "event" in message and callbacks.on_event:
            try:
                callbacks.on_event(message["event"])
            except Exception:
                log.exception("on_event failed")


def _on_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="pinfold", daemon=True).start()
