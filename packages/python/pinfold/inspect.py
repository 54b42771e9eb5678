"""A sandbox provider for Inspect AI: `sandbox="pinfold"`.

Files are read and written by programs inside the sandbox. So a symlink that a command planted
leads only where that command could go, and this process never opens a sample's path.
"""

from __future__ import annotations

import asyncio
import json
import os
import pwd
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncToolbox, Error, Options, TimeoutExpired, _adapting
from ._options import settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["PinfoldSandbox", "spec"]

# As in a container, commands share one machine and get none of the host's optional variables.
# The workspace is thrown away, so there is nothing to undo, and no home to keep.
DEFAULTS: Options = {
    "session_exec": True,
    "env_allow_list": (),
    "checkpoints": False,
    "throwaway_home": True,
}

# Where Inspect installs the program behind `text_editor` and `bash_session`. The sandbox has no
# `/var/tmp`, so it goes to the private `/tmp`.
TOOLS = "/var/tmp/.da7be258e003d428"


class Config(BaseModel, frozen=True):
    """Inspect hashes a configuration, so the options are kept as JSON text."""

    options: str


def spec(**options: Unpack[Options]) -> SandboxEnvironmentSpec:
    """The value for `sandbox=` that gives each sample these options."""
    settings(Options, None, options)
    return SandboxEnvironmentSpec("pinfold", Config(options=json.dumps(options, default=os.fspath)))


@sandboxenv(name="pinfold")
class PinfoldSandbox(SandboxEnvironment):
    """One sample's sandbox, around an empty temporary workspace."""

    def __init__(self, toolbox: AsyncToolbox) -> None:
        super().__init__()
        self.toolbox = toolbox
        """For grants and Pinfold's own tools: `sandbox().as_type(PinfoldSandbox).toolbox`."""

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return Config(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        options: dict[str, Any] = {**DEFAULTS, **_options_in(config)}
        # Without a sandbox commands reach every file, and a sample's files have to follow.
        options.setdefault("allow_outside_workspace", options.get("sandbox") is False)
        workspace = tempfile.mkdtemp(prefix="pinfold-sample-")
        try:
            return {"default": cls(await AsyncToolbox(workspace, **options))}
        except BaseException:
            os.rmdir(workspace)
            raise

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                toolbox = environment.as_type(PinfoldSandbox).toolbox
                # First, so that no command is left to swap a folder for a symlink.
                await toolbox.close()
                await _remove(toolbox.workspace)

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        tails = {"stdout": bytearray(), "stderr": bytearray()}

        def keep(stream: str, data: bytes) -> None:
            tails[stream] += data
            del tails[stream][:-limit]

        code = None
        try:
            with _as_user(user):
                ended = await self.toolbox.exec(
                    _relocated(cmd), stdin=input, cwd=cwd, env=env, timeout=timeout, on_output=keep
                )
            code = ended.exit_code
        except (FileNotFoundError, NotADirectoryError) as cause:
            return ExecResult(False, _adapting.exit_code_for(cause), "", cause.strerror or "")
        except TimeoutExpired:
            pass
        stdout, stderr = (tail.decode(errors="replace") for tail in tails.values())
        if code is None:
            message = f"The command timed out after {timeout} seconds."
            raise SandboxTimeoutError(message, stdout + stderr or None, reason="command")
        return ExecResult(code == 0, code, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _as_user(user):
            data = contents.encode() if isinstance(contents, str) else contents
            await self.toolbox.write_bytes(file, data)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...
    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...
    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _as_user(user):
            contents = await self.toolbox.read_bytes(file, limit=limit + 1)
        if len(contents) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return contents.decode() if text else contents


@contextmanager
def _as_user(user: str | None) -> Iterator[None]:
    """Refuses another user, and gives a failure of the sandbox Inspect's name."""
    if user is not None and not _is_me(user):
        raise SandboxUserUnsupportedError(
            f"Pinfold runs commands as the user who runs Inspect, never as {user}."
        )
    try:
        yield
    except Error as cause:
        raise SandboxUnavailableError(str(cause)) from cause


def _relocated(words: list[str]) -> list[str]:
    """Moves `TOOLS`, which Inspect names by one word, or by its parent and then its name."""
    if isinstance(words, str):
        raise TypeError(f"a command is a list of words, not {words!r:.80}")
    return [
        word.removeprefix("/var") if f"{word}/{following}".startswith(TOOLS) else word
        for word, following in zip_longest(words, words[1:], fillvalue="")
    ]


def _is_me(user: str) -> bool:
    try:
        return os.geteuid() == (int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid)
    except KeyError:
        return False


def _options_in(config: SandboxEnvironmentConfigType | None) -> dict[str, Any]:
    if config is None:
        return {}
    if not isinstance(config, Config | str):
        raise TypeError(f"use pinfold.inspect.spec or a JSON file, not {type(config).__name__}")
    text = config.options if isinstance(config, Config) else Path(config).read_bytes()
    try:
        options = json.loads(text)
    except (ValueError, RecursionError) as cause:
        raise ValueError(f"{config} must hold Pinfold's options as JSON: {cause}") from None
    if not isinstance(options, dict):
        raise ValueError(f"{config} must hold one JSON object, of Pinfold's options")
    return options


async def _remove(folder: Path) -> None:
    """Neither program follows a symlink that it meets, and both take any depth.

    `TemporaryDirectory` would follow one to change permissions, before Python 3.11.8.
    """
    script = 'rm -rf -- "$0" 2>/dev/null || { chmod -R -- u+rwx "$0"; rm -rf -- "$0"; }'
    process = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", script, folder, env={"PATH": os.defpath}
    )
    await process.wait()
