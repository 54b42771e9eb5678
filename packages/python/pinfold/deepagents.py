"""A sandbox for deepagents, and Pinfold's tools for LangChain.

>>> create_deep_agent(model, backend=PinfoldBackend("."))
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from . import Error, ExecResult, Options, Result, Sandbox, TimeoutExpired, Toolbox, _adapting
from ._values import Json, StrPath

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["PinfoldBackend", "tools"]

MOST_OUTPUT_BYTES = 16 << 20
FILE_ERRORS: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
    ValueError: "invalid_path",
}
# deepagents sets long results, old messages and pictures aside in `/`, where no command may write.
ARTIFACTS = re.compile(r"/(large_tool_results|conversation_history|blobs)(/|$)")

Method = TypeVar("Method", bound=Callable[..., Any])


def _relocated(path: str) -> str:
    return f"/tmp{path}" if ARTIFACTS.match(path) else path


def _relocating(method: Method) -> Method:
    signature = inspect.signature(method)
    name = "path" if "path" in signature.parameters else "file_path"

    @functools.wraps(method)
    def call(*arguments: object, **keywords: object) -> object:
        given = signature.bind(*arguments, **keywords)
        if path := given.arguments.get(name):
            given.arguments[name] = _relocated(path)
        return method(*given.args, **given.kwargs)

    return cast(Method, call)


class PinfoldBackend(BaseSandbox):
    """A deep agent's files and shell. `timeout` is a command's, unless the agent gives one."""

    ls, als = _relocating(BaseSandbox.ls), _relocating(BaseSandbox.als)
    read, aread = _relocating(BaseSandbox.read), _relocating(BaseSandbox.aread)
    write, awrite = _relocating(BaseSandbox.write), _relocating(BaseSandbox.awrite)
    edit, aedit = _relocating(BaseSandbox.edit), _relocating(BaseSandbox.aedit)
    grep, agrep = _relocating(BaseSandbox.grep), _relocating(BaseSandbox.agrep)
    glob, aglob = _relocating(BaseSandbox.glob), _relocating(BaseSandbox.aglob)
    if hasattr(BaseSandbox, "delete"):  # From deepagents 0.7.
        delete, adelete = _relocating(BaseSandbox.delete), _relocating(BaseSandbox.adelete)

    def __init__(
        self, workspace: StrPath, *, timeout: int = 120, **options: Unpack[Options]
    ) -> None:
        self._options = _adapting.checked(workspace, options)
        self.sandbox = Sandbox(workspace, **self._options)
        """For grants, review, undo and drafts."""
        self._timeout, self._id = timeout, f"pinfold-{uuid.uuid4().hex[:12]}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        output = _Output()
        try:
            ended = self.sandbox.exec(["bash", "-c", command], **self._details(output, timeout))
        except (Error, OSError, ValueError) as cause:
            return output.failure(cause)
        return output.response(ended)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        output, sandbox = _Output(), self.sandbox.as_async()
        try:
            ended = await sandbox.exec(["bash", "-c", command], **self._details(output, timeout))
        except (Error, OSError, ValueError) as cause:
            return output.failure(cause)
        return output.response(ended)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [
            FileUploadResponse(path, error=_attempt(self.sandbox.write_bytes, path, content)[1])
            for path, content in files
        ]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(it, *_attempt(self.sandbox.read_bytes, it)) for it in paths]

    def fork(self, name: str) -> PinfoldBackend:
        """A backend in a new draft, which starts with the files as this one has them now."""
        self.sandbox.fork(name)
        options: Json = {**self._options, "draft": name}
        return PinfoldBackend(self.sandbox.workspace, timeout=self._timeout, **options)

    def close(self) -> None:
        """Ends every process."""
        self.sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _details(self, output: _Output, timeout: int | None) -> Json:
        # To deepagents, zero means no limit.
        seconds = self._timeout if timeout is None else timeout
        return {"on_output": output.take, "timeout": seconds or None}


class _Output:
    """Both streams as one."""

    def __init__(self) -> None:
        self._kept, self._is_cut = bytearray(), False

    def take(self, _: str, data: bytes) -> None:
        room = MOST_OUTPUT_BYTES - len(self._kept)
        self._kept += data[:room]
        self._is_cut |= len(data) > room

    def response(self, ended: ExecResult) -> ExecuteResponse:
        # The file tools parse what their own commands print when they succeed.
        return self._with(ended.exit_code, *(ended.notices if ended.exit_code else ()))

    def failure(self, cause: Exception) -> ExecuteResponse:
        return self._with(124 if isinstance(cause, TimeoutExpired) else 1, f"Error: {cause}")

    def _with(self, exit_code: int, *remarks: str) -> ExecuteResponse:
        text = "\n".join(filter(None, (self._kept.decode(errors="replace"), *remarks)))
        return ExecuteResponse(text, exit_code, self._is_cut)


def _attempt(act: Callable[..., Any], path: str, *arguments: bytes) -> tuple[Any, str | None]:
    """The result, or the error as deepagents names it."""
    if not os.path.isabs(path):
        return None, "invalid_path"
    try:
        return act(_relocated(path), *arguments), None
    except (Error, OSError, ValueError) as cause:
        return None, FILE_ERRORS.get(type(cause), str(cause))


def tools(toolbox: Toolbox) -> list[BaseTool]:
    """The toolbox's tools, for any LangChain agent."""
    return [_tool(toolbox, *definition) for definition in _adapting.definitions(toolbox)]


def _tool(toolbox: Toolbox, name: str, description: str, schema: Json) -> BaseTool:
    def call(**arguments: object) -> str | list[Json]:
        return _content(toolbox.call(name, arguments))

    async def call_async(**arguments: object) -> str | list[Json]:
        return _content(await toolbox.as_async().call(name, arguments))

    return StructuredTool(
        name=name,
        description=description,
        args_schema=schema,
        func=call,
        coroutine=call_async,
        handle_tool_error=True,
    )


def _content(result: Result) -> str | list[Json]:
    if result.is_error:
        raise ToolException(result.text)
    images = [
        {"type": "image", "base64": it.base64, "mime_type": it.media_type} for it in result.images
    ]
    return [{"type": "text", "text": result.text}, *images] if images else result.text
