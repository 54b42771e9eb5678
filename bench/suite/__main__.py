"""Runs the named parts, or all of them, and prints Markdown tables."""

import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import (
    commands,
    drafts,
    growth,
    masking,
    memory,
    packages,
    parts_in_rust,
    projects,
    search,
    streams,
    undo,
)

PARTS: dict[str, Callable[[Path], None]] = {
    "cold": commands.cold,
    "patterns": commands.patterns,
    "peers": commands.against_peers,
    "warm": commands.warm,
    "wrap": commands.wrap,
    "search": search.against_ripgrep,
    "masking": masking.cost,
    "projects": projects.build_and_test,
    "memory": memory.footprint,
    "growth": growth.tenfold,
    "gate": parts_in_rust.gate,
    "verdicts": parts_in_rust.verdicts,
    "files": undo.file_work,
    "steps": undo.steps,
    "drafts": drafts.making,
    "draft-builds": drafts.building,
    "agent": parts_in_rust.agent,
    "terminal": parts_in_rust.terminal,
    "python": packages.against_mcp,
    "node": parts_in_rust.node,
    "streams": streams.against_subprocess,
    "sessions": packages.many_sessions,
}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"unknown part {unknown[0]}; choose from {', '.join(PARTS)}")
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, uid {os.getuid()}")
    with tempfile.TemporaryDirectory(prefix="pinfold-bench-", dir="/var/tmp") as scratch:
        os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
        for name in names or PARTS:
            print(f"\n## {name}\n", flush=True)
            PARTS[name](Path(scratch))


main(sys.argv[1:])
