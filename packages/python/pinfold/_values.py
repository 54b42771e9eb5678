"""What goes between an application and a toolbox."""

import json
import os
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar

Json = dict[str, Any]
StrPath = str | os.PathLike[str]
Mode = Literal["plan", "create", "chug"]
Event = dict[str, Any]
"""An object with a `type`, as `pinfold run --json` prints it."""

T = TypeVar("T")


class Error(RuntimeError):
    """Pinfold could not do what was asked. A tool's failure is a `Result` instead."""


class TimeoutExpired(TimeoutError):
    """A program was killed for its timeout. `stdout` and `stderr` hold what it had printed."""

    def __init__(self, message: str, stdout: bytes = b"", stderr: bytes = b"") -> None:
        super().__init__(message)
        self.stdout, self.stderr = stdout, stderr


class ToolError(Exception):
    """Raised by a custom tool, to fail with a code and a message of its own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message


@dataclass(frozen=True)
class Grant:
    """Access that can be added to a running toolbox.

    `target` is a path, a host rule, a secret's rule, a git remote's address, or a port.
    """

    kind: Literal["read_root", "writable_root", "host", "secret", "remote", "publish"]
    target: StrPath | int


@dataclass(frozen=True)
class ExecResult:
    """How a program ended. Its output is neither capped nor masked."""

    exit_code: int
    """A signal gives 128 plus its number."""
    stdout: bytes
    stderr: bytes
    notices: tuple[str, ...] = ()
    """What the sandbox refused it, and whatever else the user should know."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A file or a folder in the sandbox."""

    name: str
    kind: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    """Its permission bits."""
    modified: int
    """In seconds since 1970."""


@dataclass(frozen=True)
class Image:
    """A picture that `read_file` opened, or one for a prompt."""

    media_type: str
    base64: str

    @property
    def url(self) -> str:
        """The picture as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(slots=True)
class Result:
    """The outcome of a call. A command that exits with a non-zero status is no error."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    suggested_grants: tuple[Grant, ...] = ()
    """What would lift the refusals of this call."""

    @property
    def error_code(self) -> str | None:
        """Such as `path_escape`. Later releases may add codes."""
        return str(self.json()["error"]) if self.is_error else None

    def json(self) -> Any:
        """The text, parsed. Errors and the results of `bash` and `jobs` are JSON."""
        return json.loads(self.text)


@dataclass(frozen=True, kw_only=True)
class Approval:
    """Something that needs a yes. Its text comes from a model: escape it before showing it."""

    tool: str
    reason: str
    action: Json
    """Exactly what a yes lets happen. Its `kind` is `command`, `write`, `call` or `connect`."""
    always: Json | None
    """The rule that `Answer.ALWAYS` would add. Without one, that answer means once."""


@dataclass(frozen=True)
class Answer:
    """An approver's answer. `True` stands for `ONCE`, and anything else for no."""

    kind: Literal["once", "always", "no"]
    message: str | None = None

    ONCE: ClassVar["Answer"]
    ALWAYS: ClassVar["Answer"]

    @classmethod
    def no(cls, message: str | None = None) -> "Answer":
        """A refusal, with a message for the model."""
        return cls("no", message)

    def __bool__(self) -> bool:
        return self.kind != "no"


Answer.ONCE = Answer("once")
Answer.ALWAYS = Answer("always")


@dataclass(frozen=True, kw_only=True)
class Job:
    """A command that was started with `background`."""

    id: str
    command: str
    running: bool
    exit_code: int | None
    signal: str | None


@dataclass(frozen=True, kw_only=True)
class HeldChange:
    """A change to a file that the host would run. It waits for the user."""

    path: str
    """From the workspace if it lies there, and otherwise absolute."""
    action: str
    """`create`, `modify` or `delete`."""
    run_by: str | None
    """The program that would run or obey the file."""
    diff: str
    """A command wrote it, so escape it before you show it."""
    conflict: bool
    """The host's file has changed since, so it cannot be accepted."""
    staged: bool
    committed: bool


@dataclass(frozen=True, kw_only=True)
class Step:
    """An agent's turn, or else a call that changed something, or an undo or redo."""

    id: int
    time: int
    """In seconds since 1970."""
    origin: str
    """The way in, such as `python`, `mcp` or `exec`."""
    command: str
    """The start of its command or prompt. A model may have written it."""
    created: int
    modified: int
    deleted: int
    git: int
    """How many of git's own files it changed. The other counts leave those out."""
    undone: bool


@dataclass(frozen=True, kw_only=True)
class Undone:
    """What an undo or redo did."""

    changed: int
    skipped: dict[str, str]
    """The paths that were left alone to spare your work, each with the reason."""
    failed: dict[str, str]
    """The paths that could not be restored, each with the cause."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a turn ended."""

    reason: str
    """`finished`, `budget`, `max_turns`, `cancelled` or `error`; or, for a reply that failed,
    `refused`, `cut_off`, `empty` or `incomplete`."""
    text: str
    """What the model said after its last tool call."""
    cost_usd: float | None
    """The session's cost so far, unless part of it is unknown."""
    message: str | None
    """What stopped the turn, and what to do about it."""


@dataclass(frozen=True, kw_only=True)
class Status:
    """A session at one moment."""

    model: str
    mode: Mode
    busy: bool
    cost_usd: float | None
    usage: dict[str, int]
    requests: int
    context_tokens: int
    context_window: int | None


def from_json(kind: type[T], body: Json) -> T:
    """The dataclass `kind`, from those keys of `body` that it has."""
    return kind(**{field.name: body[field.name] for field in fields(kind)})  # type: ignore[arg-type]


def result_from(body: Json) -> Result:
    parts = body["content"]
    if len(parts) == 1 and "text" in parts[0] and not body["grants"]:
        return Result(parts[0]["text"], body["is_error"])
    return Result(
        "\n".join(part["text"] for part in parts if "text" in part),
        body["is_error"],
        tuple(Image(part["mimeType"], part["data"]) for part in parts if "data" in part),
        tuple(Grant(**grant) for grant in body["grants"]),
    )


def failure(code: str, message: object) -> Result:
    body = {"error": code, "message": str(message)}
    return Result(json.dumps(body, separators=(",", ":")), is_error=True)
