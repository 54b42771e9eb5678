"""What undo costs: on work that does little but use files, and as the workspace grows."""

import itertools
import shutil
import statistics
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from . import trees
from .harness import PINFOLD, Server, Work, in_turns, program, ratio, row, server, table
from .memory import mebibytes

FILE_WORK = {
    "Read 10,000 files": "find d* -type f -exec cat {} + > /dev/null",
    "`git status`": "git status --short > /dev/null",
    "`make -j2`, 20 C files": "make -sB -j2 -C c",
    "Copy and remove 1,110 files": "cp -r d1 copy && rm -r copy",
    "Rewrite 1,110 files with `sed -i`": "find d2 -type f -exec sed -i s/a/a/ {} +",
}
SESSIONS = {
    "namespaces": ["--backend=namespaces"],
    "namespaces, no undo": ["--backend=namespaces", "--no-undo"],
    "namespaces, a hidden file": ["--backend=namespaces", "--hide=secret"],
    "landlock": ["--backend=landlock"],
}


def file_work(scratch: Path) -> None:
    workspace = scratch / "committed"
    shutil.copytree(trees.repository(scratch, 10_000), workspace)
    trees.c_sources(workspace / "c")
    (workspace / "secret").touch()
    commit = "git add -A && git -c user.name=A -c user.email=a@b.test -c gc.auto=0 commit -qm all"
    # Git reads again each file that is as new as its index.
    program(["bash", "-c", f"sleep 1; {commit}"], workspace)()
    table("Work", "No sandbox ms", *SESSIONS)
    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(server(workspace, *flags)) for name, flags in SESSIONS.items()
        }
        for name, command in FILE_WORK.items():
            work: dict[str, Work] = {"bare": program(["bash", "-c", command], workspace)}
            work |= {name: partial(it.bash, command) for name, it in sessions.items()}
            bare, *others = in_turns(work, rounds=8).values()
            row(name, bare, *(ratio(taken, bare) for taken in others))


def steps(scratch: Path) -> None:
    """A step rewrites one file. The first has a session and a store of its own each time."""
    small, large = (trees.repository(scratch, files) for files in (1000, 100_000))
    count = itertools.count()

    def step(session: Server) -> None:
        session.bash(f"echo {next(count)} > scratch.txt")

    def measure(workspace: Path) -> list[float]:
        program([PINFOLD, "clean", "--yes"], workspace)()
        with server(workspace) as session:
            session.bash("true")
            before = mebibytes(session.process.pid, "status", "VmRSS")
            first = timed(partial(step, session))
            later = in_turns({"step": partial(step, session)}, rounds=50)["step"]
            after = mebibytes(session.process.pid, "status", "VmRSS")
        return [first, later, after - before, after]

    runs = [(measure(small), measure(large)) for _ in range(15)]
    table("Cost", "1,000 files", "100,000 files", "Growth")
    costs = ["The first step, ms", "A later step, ms", "MiB that the steps add", "MiB in all"]
    for place, cost in enumerate(costs):
        few, many = (statistics.median(run[size][place] for run in runs) for size in (0, 1))
        row(cost, few, many, ratio(many, few))


def timed(work: Work) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000
