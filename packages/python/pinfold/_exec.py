"""The extras' own programs in a toolbox's sandbox: bytes in and out, and no command policy."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ._values import Json, StrPath


class Exit(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    not_started: str | None = None
    """`not_found`, `not_executable` or `bad_directory`."""

    @property
    def complaint(self) -> str:
        return self.stderr.decode(errors="replace").strip()


def request(
    words: Sequence[StrPath],
    *,
    keep_bytes: int,
    stdin: bytes = b"",
    cwd: StrPath = ".",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Json:
    """Of each stream, the last `keep_bytes` are kept."""
    if not words:
        raise ValueError("a command needs at least one word")
    return {
        "method": "exec",
        "program": words[0],
        "args": words[1:],
        "cwd": cwd,
        "env": env or {},
        "stdin": b64encode(stdin).decode(),
        "timeout_ms": None if timeout is None else max(0, round(timeout * 1000)),
        "keep_bytes": keep_bytes,
    }


def exit_from(body: Json) -> Exit:
    if why := body.get("not_started"):
        code = 127 if why == "not_found" else 126
        return Exit(code, b"", body["message"].encode(), not_started=why)
    stdout, stderr = b64decode(body["stdout"]), b64decode(body["stderr"])
    return Exit(body["exit_code"], stdout, stderr, timed_out=body["stopped"])
