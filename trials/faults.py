"""Load and faults, each bounded and under a memory cap. Afterwards nothing may be damaged or left.

    python3 trials/faults.py target/release/pinfold

It signals only processes that it started, and writes only in a temporary folder.
"""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "packages/python"))

import pinfold  # noqa: E402

MEMORY_CAP = 2 << 30
CALLERS = 32
DRAW = random.Random(10)


def expect(holds: bool, what: object) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {what}")


def children(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            yield from map(int, listing.read_text().split())


def descendants(pid: int) -> list[int]:
    return [member for child in children(pid) for member in (child, *descendants(child))]


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        expect(time.monotonic() < deadline, what)
        time.sleep(0.02)


def many_callers(workspace: Path) -> None:
    """10,000 calls from 32 callers, whose edits of one file must all survive."""
    (workspace / "log").write_text("END\n")
    with pinfold.Toolbox(workspace=workspace, session_exec=True) as toolbox:

        def call(number: int) -> None:
            edit = {"path": "log", "old_string": "END", "new_string": f"{number}\nEND"}
            calls: list[tuple[str, dict[str, str], str]] = [
                ("edit_file", edit, "Replaced 1"),
                ("bash", {"command": f"echo {number}"}, f'"stdout":"{number}\\n"'),
                ("grep", {"pattern": "^END$", "glob": "log"}, "log"),
                ("read_file", {"path": "log", "offset": "-1"}, "END"),
                ("bash", {"command": "tail -n 1 log"}, '"stdout":"END\\n"'),
            ]
            tool, arguments, expected = calls[number % len(calls)]
            text = toolbox.call(tool, arguments).text
            expect(expected in text, f"{tool}: {text}")

        with ThreadPoolExecutor(CALLERS) as callers:
            list(callers.map(call, range(10_000)))
    logged = sorted(map(int, (workspace / "log").read_text().split()[:-1]))
    expect(logged == list(range(0, 10_000, 5)), "an edit was lost")


def many_sessions(workspace: Path) -> None:
    """200 live sessions, each with its own /tmp."""
    with ExitStack() as stack:
        boxes = [
            stack.enter_context(pinfold.Toolbox(workspace=workspace, session_exec=True))
            for _ in range(200)
        ]
        for number, toolbox in enumerate(boxes):
            toolbox.call("bash", {"command": f"echo {number} > /tmp/own; sleep 600 >&- 2>&- &"})
        for number, toolbox in enumerate(boxes):
            result = toolbox.call("bash", {"command": "cat /tmp/own"})
            expect(result.json().get("stdout") == f"{number}\n", result.text)
        started = descendants(os.getpid())
    eventually("a process is left", lambda: not any(map(is_alive, started)))


def kills(workspace: Path) -> None:
    """SIGKILL of the host or of one of its helpers, at 100 random points."""
    versions = [letter * 200_000 for letter in "ab"]
    (workspace / "file").write_text(versions[0])

    def work(toolbox: pinfold.Toolbox, stop: threading.Event) -> None:
        with suppress(pinfold.Error):
            while not stop.is_set():
                toolbox.call("write_file", {"path": "file", "content": DRAW.choice(versions)})
                toolbox.call("bash", {"command": "setsid sleep 600 >&- 2>&- &"})

    for turn in range(100):
        with pinfold.Toolbox(workspace=workspace, session_exec=True) as toolbox:
            stop = threading.Event()
            worker = threading.Thread(target=work, args=(toolbox, stop))
            worker.start()
            time.sleep(DRAW.uniform(0, 0.06))
            host, *others = started = descendants(os.getpid())
            victim = host if turn % 2 or not others else DRAW.choice(others[:3])
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            stop.set()
            worker.join()
            if victim != host:
                eventually(
                    "the session does not recover",
                    lambda: '"exit_code":0' in toolbox.call("bash", {"command": "true"}).text,
                )
        eventually("a process is left", lambda: not any(map(is_alive, started)))  # noqa: B023
        expect((workspace / "file").read_text() in versions, "the file is damaged")


def few_descriptors(workspace: Path) -> None:
    """Every limit on descriptors from 4 up: a call works or says why, and damages nothing."""
    outcomes = set()
    for limit in range(4, 48):
        for tool, arguments in (
            ("write_file", {"path": "file", "content": "new"}),
            ("bash", {"command": "printf new > staged && mv staged file"}),
        ):
            (workspace / "file").write_text("old")
            command = ["prlimit", f"--nofile={limit}", str(pinfold.binary()), "call", tool]
            run = subprocess.run(
                [*command, json.dumps(arguments)], cwd=workspace, capture_output=True, timeout=60
            )
            expect(run.returncode in (0, 1, 2, 127) and b"panicked" not in run.stderr, run)
            expect((workspace / "file").read_text() in ("old", "new"), run)
            outcomes.add((workspace / "file").read_text())
            (workspace / "staged").unlink(missing_ok=True)
    expect(outcomes == {"old", "new"}, f"only {outcomes} was seen")


def main(binary: str, *chosen: str) -> None:
    os.environ["PINFOLD_BINARY"] = str(Path(binary).resolve())
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for trial in (many_callers, many_sessions, kills, few_descriptors):
        if chosen and trial.__name__ not in chosen:
            continue
        with tempfile.TemporaryDirectory(prefix="pinfold-faults-", dir="/var/tmp") as folder:
            workspace, temporary = Path(folder, "workspace"), Path(folder, "tmp")
            workspace.mkdir()
            temporary.mkdir()
            os.environ["TMPDIR"] = str(temporary)
            trial(workspace)
            eventually("a temporary folder is left", lambda: not os.listdir(temporary))  # noqa: B023
            expect(len(os.listdir(workspace)) <= 1, f"left behind: {os.listdir(workspace)}")
            expect(folder not in Path("/proc/self/mountinfo").read_text(), "a mount is left")
        print(f"ok     {trial.__doc__}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
