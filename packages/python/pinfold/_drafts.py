"""What is said of drafts, the forks of a workspace."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ._values import Error, ExecResult, Json, StrPath, from_json

PWD = ("/bin/sh", "-c", "pwd -P")


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A draft at one moment."""

    name: str
    created: int
    """In seconds since 1970."""
    bytes: int
    """What it takes on disk, less what it shares."""
    changes: int
    """How many files have changes that are not applied."""
    commits: int
    ports: dict[int, int]
    """The host's port for each that is published."""
    in_use: bool


@dataclass(frozen=True, kw_only=True)
class DraftCommit:
    """A commit that was made in a draft."""

    id: str
    branch: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class DraftFile:
    """A file or a symlink that a draft has changed."""

    path: str
    action: Literal["create", "change", "delete"]
    runs_later: bool
    """Whether the host, an install, a build or CI would run or obey it."""
    diff: str


@dataclass(frozen=True, kw_only=True)
class DraftDiff:
    """What a draft has that is not applied. Commands wrote it, so escape it before you show it."""

    commits: list[DraftCommit]
    files: list[DraftFile]
    """Those that would run later come first."""
    text: str
    """All of it, as `pinfold draft diff` prints it."""


@dataclass(frozen=True, kw_only=True)
class Merged:
    """What applying or updating a draft did."""

    changed: list[str]
    held: list[str]
    """Those of them that the host would run, and that wait for review."""
    conflicts: list[str]
    """An apply that finds any changes nothing. An update leaves markers in the draft."""
    commits: int
    """How many the current branch has gained."""
    branches: list[str]
    """The other branches and tags that were created or moved."""


def request(action: str, name: str | None = None, **details: object) -> Json:
    return {"method": "drafts", "action": action, "name": name, **details}


def apply(name: str | None, paths: Sequence[StrPath] | None) -> Json:
    # To the bridge, no paths mean all of them.
    if paths is not None and (isinstance(paths, str) or not paths):
        raise ValueError(f"paths must be a list of one path or more, not {paths!r:.80}")
    return request("apply", name, paths=[os.fspath(path) for path in paths or ()])


def statuses(answer: list[Json]) -> list[Draft]:
    return [
        from_json(Draft, it | {"ports": {port["sandbox"]: port["host"] for port in it["ports"]}})
        for it in answer
    ]


def diff(answer: Json) -> DraftDiff:
    return DraftDiff(
        commits=[from_json(DraftCommit, it) for it in answer["commits"]],
        files=[from_json(DraftFile, it) for it in answer["files"]],
        text=answer["text"],
    )


def folder_in(pwd: ExecResult) -> Path:
    if pwd.exit_code != 0:
        raise Error(f"the draft's folder is gone: {pwd.stderr.decode(errors='replace')}")
    return Path(os.fsdecode(pwd.stdout[:-1]))
