"""One attempt at a task: clone, run the agent, take the diff."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import Error, Sandbox, Session, TimeoutExpired
from .._values import StrPath

MAX_DIFF_BYTES = 64 << 20
COMPLAINT_BYTES = 2000
GIT_TIMEOUT_SECONDS = 3600

# `base.git` stays out of the agent's reach, so its commits and settings cannot change the diff.
CLONE = """
git clone --quiet --bare --no-local -- "$1" base.git
commit=$(git -C base.git rev-parse --verify --quiet --end-of-options "$2^{commit}") ||
    { echo "$1 has no revision $2" >&2; exit 1; }
git -C base.git update-ref --no-deref HEAD "$commit"
git clone --quiet --no-hardlinks --no-checkout base.git workspace
git -C workspace checkout --quiet --detach "$commit"
git -C workspace remote remove origin
"""
DIFF = """
export GIT_DIR="$PWD/base.git" GIT_WORK_TREE="$PWD/workspace" GIT_INDEX_FILE="$PWD/index"
cd workspace
git read-tree HEAD
git add --all
git diff-index --cached --patch --binary HEAD
"""


@dataclass(frozen=True)
class Task:
    """A prompt for an agent in a fresh clone."""

    repository: StrPath
    """A git URL, or a path that every node has."""
    prompt: str
    revision: str = "HEAD"

    def __post_init__(self) -> None:
        texts = {**vars(self), "repository": os.fspath(self.repository)}
        for name, text in texts.items():
            if not isinstance(text, str):
                raise TypeError(f"{name} must be str, not {text!r:.80}")
            if not text.strip():
                raise ValueError(f"{name} is empty")


@dataclass
class Report:
    reason: str
    text: str = ""
    message: str | None = None
    diff: bytes = b""
    cost_usd: float | None = 0.0
    """`None` when nobody can tell."""


class Worker:
    """The actor. Every process that it starts ends with it, however it dies."""

    def attempt(self, task: Task, options: Mapping[str, Any]) -> Report:
        report = Report("error")
        try:
            # The clone is in this sandbox's `$TMPDIR`, which is removed even after a SIGKILL.
            # It is not confined, and has every variable, since cloning may need credentials.
            with Sandbox(
                Path(__file__).parent,
                sandbox=False,
                env=_variable_names(),
                checkpoints=False,
            ) as host:
                _work(host, task, options, report)
        except (Error, OSError, ValueError) as cause:
            report.reason, report.message = "error", str(cause)
        return report


def _work(host: Sandbox, task: Task, options: Mapping[str, Any], report: Report) -> None:
    folder = Path(os.fsdecode(_shell(host, ".", 'printf %s "$TMPDIR"')))
    _shell(host, folder, CLONE, task.repository, task.revision)

    # The clone is thrown away, so there is nothing to undo.
    throwaway: Any = {**options, "checkpoints": False}
    with Session(folder / "workspace", **throwaway) as session:
        report.cost_usd = None
        outcome = session.run(task.prompt)
    report.reason, report.text, report.message = outcome.reason, outcome.text, outcome.message
    report.cost_usd = outcome.cost_usd

    # Git runs the settings of a repository that the agent nested, so it is confined.
    machine: Any = {name: options.get(name) for name in ("backend", "accept_loss", "sandbox")}
    with Sandbox(folder, checkpoints=False, **machine) as confined:
        report.diff = _shell(confined, folder, DIFF)


def _variable_names() -> list[str]:
    return [name for name in os.environ if name.isidentifier() and name != "TMPDIR"]


def _shell(sandbox: Sandbox, cwd: StrPath, script: str, *arguments: StrPath) -> bytes:
    printed = {"stdout": bytearray(), "stderr": bytearray()}

    def keep(stream: str, data: bytes) -> None:
        printed[stream] += data
        del printed["stderr"][:-COMPLAINT_BYTES]
        if len(printed["stdout"]) > MAX_DIFF_BYTES:
            raise Error(f"the diff is larger than {MAX_DIFF_BYTES >> 20} MiB")

    try:
        ended = sandbox.exec(
            ["/bin/sh", "-ec", script, "sh", *arguments],
            cwd=cwd,
            env={"GIT_TERMINAL_PROMPT": "0"},
            timeout=GIT_TIMEOUT_SECONDS,
            on_output=keep,
        )
    except TimeoutExpired:
        raise Error("git timed out") from None
    if ended.exit_code != 0:
        raise Error(printed["stderr"].decode(errors="replace").strip())
    return bytes(printed["stdout"])
