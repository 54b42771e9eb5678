"""One sandbox, as the SDK sees it."""

from __future__ import annotations

import errno
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

from agents.sandbox import errors
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState, pty_types
from agents.sandbox.session.tar_workspace import workspace_tar_exclude_args
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError, validate_tar_bytes

from .. import AsyncSandbox, Error, Grant, TimeoutExpired, _adapting
from ._commands import Command
from ._snapshot import DraftSnapshot

Words = Sequence[str | Path]
FILE_FAILURES = (Error, OSError, ValueError)


class PinfoldSandboxSessionState(SandboxSessionState):
    """What `resume` takes. The policy is the client's, and is not kept here."""

    type: Literal["pinfold"] = "pinfold"
    workspace: str
    """The manifest's root follows a draft to where commands have it, and this does not."""
    draft: str | None = None
    """The draft that the session works in."""


class PinfoldSandboxSession(BaseSandboxSession):
    """What `PinfoldSandboxClient` wraps and hands out."""

    state: PinfoldSandboxSessionState

    def __init__(self, state: PinfoldSandboxSessionState, options: Mapping[str, Any]) -> None:
        self.state, self._options = state, options
        self._sandbox: AsyncSandbox | None = None
        self._commands: dict[int, Command] = {}

    @property
    def sandbox(self) -> AsyncSandbox:
        """For grants, review, undo and drafts, while the session runs."""
        if not self._sandbox:
            raise Error("The sandbox is closed, or has not been started.")
        return self._sandbox

    async def running(self) -> bool:
        return self._sandbox is not None

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _refuse(user)
        return io.BytesIO(await self._read_bounded(path, max_bytes=None))

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _refuse(user)
        target = self.normalize_path(path, for_write=True)
        stream = cast(BinaryIO, coerce_write_payload(path=path, data=data).stream)
        try:
            await self.sandbox.write_bytes(target, iter(lambda: stream.read(1 << 20), b""))
        except FILE_FAILURES as cause:
            raise errors.WorkspaceArchiveWriteError(path=target, cause=cause) from cause

    async def persist_workspace(self) -> io.IOBase:
        script = " ".join(["tar -cf -", *workspace_tar_exclude_args(self), "."])
        return io.BytesIO((await self._exec_checked_nonzero("sh", "-c", script)).stdout)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = coerce_write_payload(path=root, data=data).stream.read()
        try:
            validate_tar_bytes(archive, allow_external_symlink_targets=False)
            ended = await self.sandbox.exec(["tar", "-xf", "-"], stdin=archive)
        except (*FILE_FAILURES, UnsafeTarMemberError) as cause:
            raise errors.WorkspaceArchiveWriteError(path=root, cause=cause) from cause
        if ended.exit_code != 0:
            context = {"stderr": ended.stderr.decode(errors="replace")}
            raise errors.WorkspaceArchiveWriteError(path=root, context=context)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        words = self._prepare_exec_command(*command, shell=shell, user=user)
        if len(self._commands) >= pty_types.PTY_PROCESSES_MAX:
            await _end(self._commands.pop(next(iter(self._commands))))
        with _transport(command):
            argv = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *words]
            process = await self.sandbox.spawn(argv, env=await self._variables(), pty=tty)
        number = pty_types.allocate_pty_process_id(set(self._commands))
        self._commands[number] = Command(process)
        wait_ms = pty_types.clamp_pty_yield_time_ms(_milliseconds(yield_time_s, 10_000))
        return await self._update(number, wait_ms, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        command = self._resolve_pty_session_entry(
            pty_processes=self._commands, session_id=session_id
        )
        if chars:
            if not command.process.stdin:
                # The SDK's tool knows this error by its words.
                raise RuntimeError("stdin is not available for this process")
            command.process.stdin.write(chars.encode())
        wait_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=_milliseconds(yield_time_s, 250), input_empty=not chars
        )
        return await self._update(session_id, wait_ms, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        while self._commands:
            await _end(self._commands.popitem()[1])

    async def _update(
        self, number: int, wait_ms: int, tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        # The latest in use is the last to make room.
        command = self._commands[number] = self._commands.pop(number)
        with _transport(()):
            text, exit_code = await command.collect(wait_ms / 1000)
        if exit_code is not None:
            self._commands.pop(number, None)
        text, count = pty_types.truncate_text_by_tokens(text, tokens)
        running = number if exit_code is None else None
        return pty_types.PtyExecUpdate(running, text.encode(), exit_code, count)

    async def _ensure_backend_started(self) -> None:
        if self._sandbox:
            return
        state, options = self.state, {**self._options, "draft": self.state.draft}
        if state.draft and not state.workspace_root_ready:
            state.workspace_root_ready = await self._make_draft(state.draft)
        # A new draft must not stand in for one that was dropped.
        if state.workspace_root_ready:
            options["create_draft"] = False
        self._sandbox = await AsyncSandbox(state.workspace, **options)
        root = str(await self._sandbox.working_dir())
        if root != state.manifest.root:
            state.manifest = state.manifest.model_copy(update={"root": root})
        for it in self.state.manifest.extra_path_grants:
            await self._sandbox.grant(
                Grant("read_root" if it.read_only else "writable_root", it.path)
            )
        self._set_start_state_preserved(self.state.workspace_root_ready)

    async def _make_draft(self, name: str) -> bool:
        """Makes it if need be. Says whether it holds work, which the manifest must spare."""
        snapshot, options = self.state.snapshot, dict(self._options)
        source = snapshot.source if isinstance(snapshot, DraftSnapshot) else None
        if options.get("draft") == name:
            options["draft"] = None
        async with AsyncSandbox(self.state.workspace, **options) as sandbox:
            if name in (it.name for it in await sandbox.drafts()):
                return True
            if options.get("create_draft") is not False:
                await sandbox.fork(name, source=source)
        return source is not None

    async def _persist_snapshot(self) -> None:
        if not isinstance(self.state.snapshot, DraftSnapshot):
            await super()._persist_snapshot()

    def _wrap_start_error(self, error: Exception) -> Exception:
        if not isinstance(error, FILE_FAILURES):
            return error
        return errors.WorkspaceStartError(
            path=self._workspace_root_path(), cause=error, message=str(error)
        )

    async def _after_start_failed(self) -> None:
        await self._shutdown_backend()

    async def _shutdown_backend(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            await sandbox.close()

    async def _clear_workspace_root_on_resume(self) -> None:
        """The SDK would empty the workspace for an archive, and that is the user's own folder."""
        raise errors.WorkspaceStartError(
            path=self._workspace_root_path(),
            message="An archive would replace the workspace's files. Use a DraftSnapshot.",
        )

    async def _can_reuse_restorable_snapshot_workspace(self) -> bool:
        return self._can_reuse_preserved_workspace_on_resume()

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _refuse(user)
        # A login shell would replace the sandbox's `PATH`.
        shell = ["sh", "-c"] if shell is True else shell
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        with _transport(command):
            try:
                ended = await self.sandbox.exec(
                    command, env=await self._variables(), timeout=timeout
                )
            except TimeoutExpired as cause:
                raise errors.ExecTimeoutError(
                    command=command, timeout_s=timeout, cause=cause
                ) from cause
            except (FileNotFoundError, PermissionError) as cause:
                code = _adapting.exit_code_for(cause)
                return ExecResult(stdout=b"", stderr=f"{cause.strerror}\n".encode(), exit_code=code)
        return ExecResult(stdout=ended.stdout, stderr=ended.stderr, exit_code=ended.exit_code)

    async def _read_bounded(self, path: Path, *, max_bytes: int | None) -> bytes:
        target = self.normalize_path(path)
        try:
            return await self.sandbox.read_bytes(target, limit=max_bytes)
        except FileNotFoundError as cause:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=cause) from cause
        except FILE_FAILURES as cause:
            raise errors.WorkspaceArchiveReadError(path=path, cause=cause) from cause

    async def _write_new_file(
        self,
        path: Path,
        data: io.IOBase,
        *,
        user: str | User | None = None,
        owner_only: bool = False,
    ) -> None:
        """The SDK's own would let a patch that adds a file overwrite one."""
        target = self.normalize_path(path, for_write=True)
        await self.mkdir(target.parent, parents=True, user=user)
        umask = "umask 077; " if owner_only else ""
        claim = f'[ -e "$0" ] || [ -L "$0" ] && exit {errno.EEXIST}; {umask}set -C; : > "$0"'
        if (await self.exec("sh", "-c", claim, target, shell=False)).exit_code == errno.EEXIST:
            raise FileExistsError(target)
        await self.write(target, data)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        return ExposedPortEndpoint(host="127.0.0.1", port=await self.sandbox.publish(port))

    async def _variables(self) -> dict[str, str]:
        return await self.state.manifest.environment.resolve()


@contextmanager
def _transport(command: Words) -> Iterator[None]:
    try:
        yield
    except (Error, OSError, ValueError) as cause:
        raise errors.ExecTransportError(command=command, cause=cause, message=str(cause)) from cause


async def _end(command: Command) -> None:
    async with command.process:
        pass


def _refuse(user: str | User | None) -> None:
    if user is not None:
        raise ValueError(f"Pinfold runs commands as you, never as {user}: remove run_as")


def _milliseconds(seconds: float | None, otherwise: int) -> int:
    return otherwise if seconds is None else int(seconds * 1000)
