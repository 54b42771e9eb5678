"""The Python package: a call beside the same call over MCP, and many live sessions."""

import asyncio
import os
import resource
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from . import trees
from .harness import PINFOLD, REPOSITORY, Work, in_turns, ratio, row, server, table
from .memory import SEES_HELPERS, UNSEEN, family, mebibytes

sys.path.insert(0, str(REPOSITORY / "packages/python"))
os.environ["PINFOLD_BINARY"] = PINFOLD

import pinfold  # noqa: E402

CALLS: dict[str, dict[str, object]] = {
    "read_file": {"path": "lines.txt", "limit": 200},
    "list_dir": {},
    "grep": {"pattern": trees.NEEDLE},
    "bash": {"command": "true"},
}
# An event loop's start and stop would swamp one call.
BATCH = 10


def checked(result: pinfold.Result) -> None:
    if result.is_error:
        raise SystemExit(f"a call failed: {result.text}")


def repeat(work: Work) -> None:
    for _ in range(BATCH):
        work()


def against_mcp(scratch: Path) -> None:
    """The MCP client is the suite's minimal one, which is quicker than any real one."""
    workspace = trees.repository(scratch, 101)
    (workspace / "lines.txt").write_text("a line of about the length of source code\n" * 200)
    loop = asyncio.new_event_loop()
    awaited = loop.run_until_complete(pinfold.AsyncToolbox(workspace, session_exec=True))

    def blocking(name: str) -> None:
        checked(toolbox.call(name, CALLS[name]))

    async def in_a_task(name: str) -> None:
        for _ in range(BATCH):
            checked(await awaited.call(name, CALLS[name]))

    def on_the_loop(name: str) -> None:
        loop.run_until_complete(in_a_task(name))

    table("Call", "MCP ms", "Python ms", "Ratio", "asyncio ms", "Ratio")
    with server(workspace) as mcp, pinfold.Toolbox(workspace, session_exec=True) as toolbox:
        for name, arguments in CALLS.items():
            work = {
                "MCP": partial(repeat, partial(mcp.call, name, **arguments)),
                "sync": partial(repeat, partial(blocking, name)),
                "async": partial(on_the_loop, name),
            }
            theirs, ours, ours_async = (ms / BATCH for ms in in_turns(work, rounds=200).values())
            row(name, theirs, ours, ratio(ours, theirs), ours_async, ratio(ours_async, theirs))
    loop.run_until_complete(awaited.close())
    loop.close()


def many_sessions(scratch: Path) -> None:
    """A session counts as started once its first command has run. All stay alive."""
    workspace = trees.repository(scratch, 100)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    table(
        "Live sessions",
        "Started a second",
        "PSS MiB each",
        "Private MiB each",
        "In Python, MiB each",
    )
    for count in (1, 50, 200):
        me, strangers = os.getpid(), set(family(os.getpid()))
        before = mebibytes(me, "status", "VmRSS")
        with ExitStack() as sessions:
            start = time.perf_counter()
            for _ in range(count):
                toolbox = sessions.enter_context(pinfold.Toolbox(workspace, session_exec=True))
                checked(toolbox.call("bash", CALLS["bash"]))
            rate = count / (time.perf_counter() - start)
            helpers = set(family(me)) - strangers
            shared, private = (
                sum(mebibytes(pid, "smaps_rollup", field) for pid in helpers) / count
                if SEES_HELPERS
                else UNSEEN
                for field in ("Pss", "Private_Dirty")
            )
            row(
                str(count),
                rate,
                shared,
                private,
                (mebibytes(me, "status", "VmRSS") - before) / count,
            )
