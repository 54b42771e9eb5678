"""The server's memory and descriptors: idle, under a flood, and after many commands."""

import os
from pathlib import Path

from . import trees
from .harness import Server, row, server, table

# Helpers shut out debuggers, which also keeps their memory maps from their own user.
SEES_HELPERS = os.geteuid() == 0
UNSEEN = "needs root"


def mebibytes(pid: int, file: str, field: str) -> float:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def with_helpers(session: Server) -> float:
    """Proportional set size, so that pages which processes share count once."""
    return sum(mebibytes(pid, "smaps_rollup", "Pss") for pid in family(session.process.pid))


def footprint(scratch: Path) -> None:
    table("State", "Resident MiB", "Peak MiB", "With helpers, PSS MiB", "Descriptors")
    with server(trees.repository(scratch, 10_000)) as session:
        pid = session.process.pid

        def report(state: str) -> None:
            resident, peak = (mebibytes(pid, "status", field) for field in ("VmRSS", "VmHWM"))
            descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
            whole = with_helpers(session) if SEES_HELPERS else UNSEEN
            row(state, resident, peak, whole, str(descriptors))

        report("Idle")
        for done, more in ((1, 1), (5000, 4999)):
            for _ in range(more):
                session.bash("true")
            report(f"After command {done:,}")
        session.bash("yes | head -c 1G")
        report("After a command printed 1 GiB")
