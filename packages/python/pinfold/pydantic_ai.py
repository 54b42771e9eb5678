"""A workspace and tools for Pydantic AI.

>>> Agent(model, capabilities=[PinfoldWorkspace(".")])
"""

from __future__ import annotations

import asyncio
import base64
import errno
import os
import posixpath
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_ai import BinaryContent, RunContext, Tool, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceBackend,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from . import AsyncSandbox, Entry, Error, Options, Sandbox, TimeoutExpired, Toolbox, _adapting
from ._values import Json, StrPath

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["PinfoldBackend", "PinfoldWorkspace", "tools"]

PROVIDER = "pinfold"
# As in Pydantic AI's own local backend.
MOST_OUTPUT_BYTES = 10 << 20


class PinfoldBackend(WorkspaceBackend):
    """Commands and files in a sandbox, which opens at the first operation.

    `ref` resumes the workspace, or the draft of it, that another backend was in.
    """

    def __init__(
        self, workspace: StrPath, *, ref: WorkspaceRef | None = None, **options: Unpack[Options]
    ) -> None:
        self._folder = Path(workspace).expanduser().absolute()
        self._options = _adapting.checked(workspace, options)
        if ref:
            if not self._reaches(ref):
                raise ValueError(f"{ref} does not belong to {self._own_ref()}")
            self._options |= {"draft": _draft_of(ref), "create_draft": False}
        self._ref = ref
        self._opening = threading.Lock()
        self._sandbox: AsyncSandbox | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def sandbox(self) -> AsyncSandbox:
        """For grants, review, undo and drafts."""
        return self._sandbox or await asyncio.to_thread(self._open)

    async def fork(self, name: str) -> PinfoldBackend:
        """A backend in a new draft, which starts with the files as this one has them now."""
        async with self._alive() as sandbox:
            await sandbox.fork(name)
        options: Json = {**self._options, "draft": name}
        return PinfoldBackend(self._folder, ref=_ref(self._folder, name), **options)

    async def close(self) -> None:
        """Ends every process. The files stay."""
        await (await self.sandbox()).close()

    async def working_dir(self) -> str:
        async with self._alive() as sandbox:
            return str(await sandbox.working_dir())

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        validate_timeout(timeout)
        if shell != isinstance(command, str):
            raise TypeError("a command is a string with shell=True, and otherwise a list of words")
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        printed = {"stdout": bytearray(), "stderr": bytearray()}

        def texts() -> Json:
            return {name: data.decode(errors="replace") for name, data in printed.items()}

        def keep(stream: str, data: bytes) -> None:
            printed[stream] += data
            if sum(map(len, printed.values())) > MOST_OUTPUT_BYTES:
                message = f"The output passed {MOST_OUTPUT_BYTES >> 20} MiB. Send it to a file."
                raise WorkspaceOutputLimitError(message, limit=MOST_OUTPUT_BYTES, **texts())

        async with self._alive() as sandbox:
            try:
                ended = await sandbox.exec(argv, env=env, timeout=timeout, on_output=keep)
            except TimeoutExpired as cause:
                raise WorkspaceTimeoutError(str(cause), **texts()) from None
            except (FileNotFoundError, PermissionError) as cause:
                code = _adapting.exit_code_for(cause)
                return CommandResult(exit_code=code, stdout="", stderr=f"{cause.strerror}\n")
        return CommandResult(exit_code=ended.exit_code, **texts())

    async def read_bytes(self, path: str) -> bytes:
        async with self._alive() as sandbox:
            return await sandbox.read_bytes(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._alive() as sandbox:
            await sandbox.write_bytes(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._alive() as sandbox:
            return _file_entry(path, await sandbox.stat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        entries = []
        async with self._alive() as sandbox:
            for entry in await sandbox.list(path):
                child = posixpath.join(path, entry.name)
                with suppress(OSError):
                    entry = await sandbox.stat(child) if entry.kind == "symlink" else entry
                entries.append(_file_entry(child, entry))
        return entries

    async def make_dir(self, path: str) -> None:
        async with self._alive() as sandbox:
            await sandbox.make_dir(path)

    async def remove(self, path: str) -> None:
        async with self._alive() as sandbox:
            await sandbox.remove(path, recursive=True)

    async def exists(self, path: str) -> bool:
        """What the policy withholds does not exist."""
        try:
            await self.stat(path)
        except OSError as cause:
            if cause.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
                return False
            raise
        return True

    def _own_ref(self) -> WorkspaceRef:
        return _ref(self._folder, self._options.get("draft"))

    def _reaches(self, ref: WorkspaceRef) -> bool:
        """A ref can come from a history, so it leads to no other folder, nor out of a draft."""
        return ref == _ref(self._folder, self._options.get("draft") or _draft_of(ref))

    def _open(self) -> AsyncSandbox:
        with self._opening:
            if not self._sandbox:
                try:
                    # An agent's runs may each have an event loop of their own.
                    self._sandbox = Sandbox(self._folder, **self._options).as_async()
                except ValueError as cause:
                    # As when the draft has been dropped.
                    raise WorkspaceUnavailableError(str(cause)) from cause
                self._ref = self._own_ref()
            return self._sandbox

    @asynccontextmanager
    async def _alive(self) -> AsyncIterator[AsyncSandbox]:
        self._refuse_if_gone()
        try:
            yield await self.sandbox()
        except Error as cause:
            raise WorkspaceUnavailableError(str(cause)) from cause
        self._refuse_if_gone()

    def _refuse_if_gone(self) -> None:
        if not os.path.isdir(self._folder):
            raise WorkspaceUnavailableError(f"The workspace {self._folder} does not exist.")


def _ref(folder: Path, draft: str | None) -> WorkspaceRef:
    return WorkspaceRef(provider=PROVIDER, id=f"{draft}:{folder}" if draft else str(folder))


def _draft_of(ref: WorkspaceRef) -> str | None:
    return None if ref.id.startswith("/") else ref.id.partition(":")[0]


def _file_entry(path: str, entry: Entry) -> FileEntry:
    size = entry.size if entry.kind == "file" else None
    return FileEntry(name=entry.name, path=path, is_dir=entry.kind == "directory", size=size)


class PinfoldWorkspace(AbstractCapability[Any]):
    """Gives an agent's runs a sandbox around `workspace`, which they share."""

    def __init__(self, workspace: StrPath, **options: Unpack[Options]) -> None:
        self.backend = PinfoldBackend(workspace, **options)
        self._resumed: dict[str, PinfoldBackend] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        """A spec file cannot name it."""

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> PinfoldBackend | None:
        own = self.backend
        if ref is None or ref == own.ref:
            return own
        if not own._reaches(ref):
            return None
        if ref.id not in self._resumed:
            self._resumed[ref.id] = PinfoldBackend(own._folder, ref=ref, **own._options)
        if ref == own._own_ref():
            # It has not been opened, and later runs share the one that is.
            self.backend = self._resumed[ref.id]
        return self._resumed[ref.id]


def tools(toolbox: Toolbox) -> list[Tool[Any]]:
    """The toolbox's tools, for `Agent(tools=…)`."""
    return [_tool(toolbox, *definition) for definition in _adapting.definitions(toolbox)]


def _tool(toolbox: Toolbox, name: str, description: str, schema: Json) -> Tool[Any]:
    async def call(**arguments: object) -> object:
        result = await toolbox.as_async().call(name, arguments)
        if result.is_error:
            raise ToolFailed(result.text)
        images = [
            BinaryContent(base64.b64decode(it.base64), media_type=it.media_type)
            for it in result.images
        ]
        return [result.text, *images] if images else result.text

    return Tool.from_schema(call, name, description, schema)
