"""How cost grows at ten times the usual size."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path

from . import trees
from .harness import PINFOLD, Server, Work, in_turns, program, ratio, row, server, table
from .memory import SEES_HELPERS, UNSEEN, with_helpers


def median(work: Work, rounds: int) -> float:
    return in_turns({"work": work}, rounds)["work"]


def tenfold(scratch: Path) -> None:
    small = trees.repository(scratch, 100)

    def cold(workspace: Path, *flags: str) -> float:
        return median(program([PINFOLD, "exec", *flags, "--", "true"], workspace), 30)

    def warm(workspace: Path, *flags: str) -> float:
        with server(workspace, *flags) as session:
            return median(lambda: session.bash("true"), 300)

    def grep(files: int) -> float:
        with server(trees.repository(scratch, files)) as session:
            return median(lambda: session.call("grep", pattern=trees.NEEDLE), 10)

    def edit(kilobytes: int) -> float:
        (small / "large.txt").write_text("filler line\n" * (kilobytes * 1000 // 12) + "<A>\n")
        swaps = itertools.cycle([("<A>", "<B>"), ("<B>", "<A>")])
        with server(small) as session:

            def swap() -> None:
                old, new = next(swaps)
                session.call("edit_file", path="large.txt", old_string=old, new_string=new)

            return median(swap, 20)

    def hiding(count: int) -> list[str]:
        for index in range(count):
            (small / f"secret{index}").touch()
        return [f"--hide=secret{index}" for index in range(count)]

    def sessions(count: int, measure: Callable[[list[Server], float], float]) -> float:
        start, live = time.perf_counter(), []
        for _ in range(count):
            live.append(Server(small))
            live[-1].bash("true")
        figure = measure(live, (time.perf_counter() - start) * 1000)
        for session in live:
            session.close()
        return figure

    costs: list[tuple[str, int, Callable[[int], float]]] = [
        ("`grep`, ms, by files", 10_000, grep),
        ("Warm `bash`, ms, by files", 10_000, lambda n: warm(trees.repository(scratch, n))),
        ("`edit_file`, ms, by kB of the file", 1000, edit),
        ("Cold `exec`, ms, by hidden paths", 20, lambda n: cold(small, *hiding(n))),
        ("Warm `bash`, ms, by hidden paths", 20, lambda n: warm(small, *hiding(n))),
        ("Starting servers, ms, by sessions", 20, lambda n: sessions(n, lambda _, ms: ms)),
    ]
    memory = "Live servers, PSS MiB, by sessions"
    if SEES_HELPERS:
        costs.append((memory, 20, lambda n: sessions(n, lambda it, _: sum(map(with_helpers, it)))))
    table("Cost", "Usual size", "There", "At ten times", "Growth")
    for name, usual, cost in costs:
        there, larger = cost(usual), cost(usual * 10)
        row(name, f"{usual:,}", there, larger, ratio(larger, there))
    if not SEES_HELPERS:
        row(memory, "20", UNSEEN, UNSEEN, UNSEEN)
