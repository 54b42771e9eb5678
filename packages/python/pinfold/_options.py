"""Keyword options, and the settings keys that they stand for."""

import difflib
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin, get_type_hints

from ._values import Json, Mode, StrPath

Paths = Sequence[StrPath]
Names = Sequence[str]
Size = int | str

ABOUT_TOOLS = r"(mode|tools|commands|hooks|approvals|limits)\b"


class Options(TypedDict, total=False):
    """The policy. Each option is annotated with its key in a settings file."""

    load_settings: bool
    """Start from the user's and the project's settings files and the `PINFOLD_*` variables."""
    draft: Annotated[str, "draft"]
    create_draft: bool
    """Make that draft if it does not exist. Default: true."""
    placeholders: bool
    """Show commands a placeholder for each secret in the workspace's credential files."""
    config_root: Annotated[StrPath, "config_root"]
    state_dir: Annotated[StrPath, "state_dir"]
    mode: Annotated[Mode, "mode"]
    read_only: Annotated[bool, "read_only"]
    tools: Annotated[Names, "tools"]

    read_roots: Annotated[Paths, "sandbox.read_roots"]
    writable_roots: Annotated[Paths, "sandbox.writable_roots"]
    hidden: Annotated[Paths, "sandbox.hidden"]
    read_only_paths: Annotated[Paths, "sandbox.read_only"]
    unprotect: Annotated[Paths, "sandbox.unprotect"]
    allow_outside_workspace: Annotated[bool, "sandbox.allow_outside_workspace"]
    env: Annotated[Names | Mapping[str, str], "sandbox.env"]
    env_allow_list: Annotated[Names, "sandbox.env_allow_list"]
    reveal: Annotated[Paths, "sandbox.reveal"]

    whole_repository: Annotated[bool, "sandbox.whole_repository"]
    sign_commits: Annotated[bool, "sandbox.sign_commits"]
    unsigned_commits: Annotated[bool, "sandbox.unsigned_commits"]

    allow_hosts: Annotated[Names, "sandbox.allow_hosts"]
    secrets: Annotated[Names, "sandbox.secrets"]
    secret_sources: Annotated[Mapping[str, Mapping[str, Any]], "secret_sources"]
    allow_push: Annotated[Names, "sandbox.allow_push"]
    publish: Annotated[Sequence[int], "sandbox.publish"]
    allow_sockets: Annotated[Paths, "sandbox.allow_sockets"]
    ssh_agent: Annotated[bool, "sandbox.ssh_agent"]
    allow_loopback: Annotated[bool, "sandbox.allow_loopback"]
    unrestricted_network: Annotated[bool, "sandbox.unrestricted_network"]

    sandbox: Annotated[bool, "sandbox.enabled"]
    backend: Annotated[Literal["auto", "namespaces", "landlock", "seatbelt"], "sandbox.backend"]
    session_exec: Annotated[bool, "sandbox.session_exec"]
    allow_user_namespaces: Annotated[bool, "sandbox.allow_user_namespaces"]
    throwaway_home: Annotated[bool, "sandbox.throwaway_home"]
    accept_loss: Annotated[Names, "sandbox.accept_loss"]
    max_memory: Annotated[Size, "sandbox.max_memory"]
    max_processes: Annotated[int, "sandbox.max_processes"]
    max_temp: Annotated[Size, "sandbox.max_temp"]

    checkpoints: Annotated[bool, "undo.enabled"]
    undo_max_file_bytes: Annotated[Size, "undo.max_file_bytes"]
    undo_max_bytes: Annotated[Size, "undo.max_bytes"]
    undo_max_days: Annotated[int, "undo.max_days"]

    allow_commands: Annotated[Names, "commands.allow"]
    deny_commands: Annotated[Names, "commands.deny"]
    plan_commands: Annotated[bool, "commands.in_plan"]
    hooks: Annotated[Mapping[str, Mapping[str, Any]], "hooks"]
    approve_workspace_writes: Annotated[bool, "approvals.workspace_writes"]
    approve_tools: Annotated[Names, "approvals.tools"]

    max_output_lines: Annotated[int, "limits.max_output_lines"]
    max_output_bytes: Annotated[Size, "limits.max_output_bytes"]
    max_file_bytes: Annotated[Size, "limits.max_file_bytes"]
    bash_timeout_ms: Annotated[int, "limits.bash_timeout_ms"]
    bash_timeout_max_ms: Annotated[int, "limits.bash_timeout_max_ms"]


class SessionOptions(Options, total=False):
    """The policy, and the agent's own options."""

    model: Annotated[str, "model"]
    base_url: Annotated[str, "base_url"]
    price: Annotated[Sequence[float], "price"]
    context_window: Annotated[int, "context_window"]
    max_output_tokens: Annotated[int, "max_output_tokens"]
    reasoning_effort: Annotated[str, "reasoning_effort"]
    price_catalog: Annotated[StrPath, "price_catalog"]
    model_headers: Annotated[Sequence[str], "model_headers"]
    max_retries: Annotated[int, "max_retries"]
    stall_timeout_ms: Annotated[int, "stall_timeout_ms"]
    max_cost: Annotated[float, "max_cost"]
    max_turns: Annotated[int, "max_turns"]
    resume: Annotated[str, "resume"]
    resume_latest: Annotated[bool, "continue"]
    mcp_servers: Annotated[Mapping[str, Mapping[str, Any]], "mcp_servers"]

    instructions: str
    """Added to the system prompt."""
    history: bool
    """Store the conversation, so that it can be resumed. Default: true."""


@cache
def described(kind: type) -> dict[str, tuple[Any, str | None]]:
    """Each option's type, and its settings key if it has one."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        name: get_args(hint) if get_origin(hint) is Annotated else (hint, None)
        for name, hint in hints.items()
    }


def settings(kind: type, workspace: StrPath | None, options: Mapping[str, object]) -> Json:
    """Checks names and types, and gives the shape of a settings file. `None` means absent."""
    known = described(kind) | {"workspace": (StrPath, "workspace")}
    tree: Json = {}
    for name, value in {"workspace": workspace, **options}.items():
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = "".join(f"; did you mean {it!r}?" for it in nearest)
            raise TypeError(f"unknown option {name!r}{advice}")
        hint, key = known[name]
        if value is None:
            continue
        if not _fits(value, hint):
            advice = "; functions go in custom_tools" if name == "tools" else ""
            raise TypeError(f"{name} must be {_wording(hint)}, not {value!r:.80}{advice}")
        if key:
            section, _, leaf = key.rpartition(".")
            (tree.setdefault(section, {}) if section else tree)[leaf] = _plain(name, value)
    return tree


def for_sandbox(options: Mapping[str, Any]) -> Json:
    """Its commands share their processes, `/tmp` and loopback, unless told not to."""
    for name, (_, key) in described(Options).items():
        if options.get(name) is not None and re.match(ABOUT_TOOLS, key or ""):
            raise TypeError(f"{name} is for a Toolbox's tools, and a sandbox would not obey it")
    return {**options, "session_exec": True} if options.get("session_exec") is None else {**options}


def in_python_terms(message: str) -> str:
    """Names options as the caller wrote them."""
    for name, (_, key) in described(SessionOptions).items():
        if key and "." in key:
            message = re.sub(rf"\b{re.escape(key)}\b", name, message)
    return message


def _fits(value: object, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_fits(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str)
    if origin is Sequence:
        is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        return is_list and all(_fits(item, arguments[0]) for item in value)  # type: ignore[attr-defined]
    if origin is Mapping:
        return isinstance(value, Mapping) and all(
            isinstance(key, str) and _fits(item, arguments[1]) for key, item in value.items()
        )
    if hint in (int, float):
        return isinstance(value, int | hint) and not isinstance(value, bool)
    return hint is Any or isinstance(value, origin or hint)


def _wording(hint: Any) -> str:
    return re.sub(r"\b(collections\.abc|typing|os)\.|<class '|'>", "", repr(hint))


def _plain(name: str, value: Any) -> Any:
    if name == "env" and isinstance(value, Mapping):
        if any("=" in variable for variable in value):
            raise ValueError("env: a variable's name cannot hold '='")
        value = [f"{variable}={text}" for variable, text in value.items()]
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(name, item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(name, item) for item in value]
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError):
        raise ValueError(f"{name} cannot hold {value!r:.80}") from None
    return value


def dollars(name: str, value: object) -> float:
    """An amount that can be a limit."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of US dollars, not {value!r:.80}")
    if not math.isfinite(value) or value < 0:
        raise ValueError(f"{name} must be finite and not negative, not {value!r}")
    return value
