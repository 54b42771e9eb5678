"""Runs against a mutant the tests that reach its function first, and of those the likeliest."""

import os
import resource
import select
import signal
import subprocess
from collections import Counter, defaultdict
from contextlib import suppress

from .weave import REACHED, Mutant

CAPS = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: 3, resource.RLIMIT_DATA: 1 << 30}
WALL_SECONDS = 30


def cpu_used() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Suite:
    def __init__(self, program: str, filters: list[str]) -> None:
        """Runs each test with no mutant, to learn what it reaches and what it costs."""
        self.program = program
        self.cost: dict[str, float] = {}
        self.reaching: dict[str, list[str]] = defaultdict(list)
        self.catches: Counter[tuple[str, str]] = Counter()
        names = subprocess.check_output([program, "--list", "--format=terse", *filters], text=True)
        for test in (line.removesuffix(": test") for line in names.splitlines()):
            REACHED.write_text("")
            # Some tests run again as another user.
            REACHED.chmod(0o666)
            before = cpu_used()
            if self.run(test, 0) != "missed":
                raise SystemExit(f"{test} fails with no mutant")
            self.cost[test] = cpu_used() - before
            for function in set(REACHED.read_text().split()):
                self.reaching[function].append(test)

    def judge(self, mutant: Mutant) -> tuple[str, str]:
        """The outcome, and the test that decided it."""
        function = str(mutant.body)
        file = function.partition("@")[0]

        def promise(test: str) -> tuple[bool, float]:
            catches = 20 * self.catches[function, test] + self.catches[file, test]
            return test in self.reaching[function], (1 + catches) / (self.cost[test] + 0.001)

        for test in sorted(self.cost, key=promise, reverse=True):
            outcome = self.run(test, mutant.number)
            if outcome != "missed":
                self.catches.update([(function, test), (file, test)])
                return outcome, test
        return "missed", ""

    def run(self, test: str, mutant: int) -> str:
        child = subprocess.Popen(
            [self.program, "--exact", test],
            # Under CI, a test that cannot run fails.
            env={**os.environ, "MUTANT": str(mutant), "CI": "1", "RUST_BACKTRACE": "0"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        with open(os.pidfd_open(child.pid)) as end:
            for kind, cap in CAPS.items():
                resource.prlimit(child.pid, kind, (cap, cap))
            select.select([end], [], [], WALL_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        return {0: "missed", -signal.SIGKILL: "timeout"}.get(child.wait(), "caught")
