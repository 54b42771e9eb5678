"""Many calls, and many sessions."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from .checks import expect
from .scene import Scene

CALLS = 10_000
CALLERS = 32
SESSIONS = 200


def many_callers(scene: Scene) -> str:
    log = scene.workspace / "log"
    log.write_text("END\n")
    with scene.toolbox() as toolbox:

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
            result = toolbox.call(tool, arguments)
            expect(expected in result.text and not result.is_error, f"{tool}: {result.text}")

        with ThreadPoolExecutor(CALLERS) as callers:
            list(callers.map(call, range(CALLS)))
    logged = sorted(map(int, log.read_text().split()[:-1]))
    expect(logged == list(range(0, CALLS, 5)), "an edit was lost")
    return f"{CALLS} calls from {CALLERS} callers, all {len(logged)} edits of one file kept"


def many_sessions(scene: Scene) -> str:
    with ExitStack() as stack:
        toolboxes = [stack.enter_context(scene.toolbox()) for _ in range(SESSIONS)]
        for number, toolbox in enumerate(toolboxes):
            start = f"echo {number} > $TMPDIR/own; sleep 3600 >&- 2>&- & echo $! > $TMPDIR/job"
            toolbox.call("bash", {"command": start})
        for number, toolbox in enumerate(toolboxes):
            check = "kill -0 $(< $TMPDIR/job) && cat $TMPDIR/own"
            result = toolbox.call("bash", {"command": check})
            expect(result.json().get("stdout") == f"{number}\n", result.text)
    return f"{SESSIONS} live sessions, each with its own job and $TMPDIR"
