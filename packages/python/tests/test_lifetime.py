"""Signals, exits and forks, each in an interpreter of its own."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pinfold
import pytest
from pinfold import Error, Toolbox
from support import PATIENCE_SECONDS, Sleeper, wait_until

PRELUDE = """
import os, signal, sys, pinfold
signal.signal(signal.SIGINT, signal.default_int_handler)
toolbox = pinfold.Toolbox(session_exec=True)
bash = {"command": sys.argv[1]}
"""


@contextmanager
def interpreter(workspace: Path, sleeper: Sleeper, code: str) -> Iterator[subprocess.Popen[str]]:
    """It leads a process group, as a terminal's foreground job does."""
    with subprocess.Popen(
        [sys.executable, "-Bu", "-c", PRELUDE + textwrap.dedent(code), sleeper.command],
        cwd=workspace,
        env={**os.environ, "PYTHONPATH": str(Path(pinfold.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: subprocess.Popen[str]) -> str:
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, stderr) == (0, "")
    return stdout


@pytest.mark.parametrize("on_output", ["None", "print"])
def test_ctrl_c_cancels_the_call_and_nothing_else(workspace: Path, on_output: str) -> None:
    code = f"""
        toolbox.call("bash", {{"command": "sleep 9999", "background": True}})
        try:
            toolbox.call("bash", bash, on_output={on_output})
        except KeyboardInterrupt:
            sys.stdin.read()
            print(toolbox.jobs()[0].running, toolbox.call("read_file", {{"path": "note.txt"}}).text)
    """
    sleeper = Sleeper()
    with interpreter(workspace, sleeper, code) as process:
        sleeper.started()
        os.killpg(process.pid, signal.SIGINT)
        sleeper.ended()
        assert finish(process) == "True      1\thello\n"


def test_an_interruption_at_any_moment_leaves_the_toolbox_whole(workspace: Path) -> None:
    (workspace / "long").write_text("a line of some length\n" * 1500)
    code = """
        import random
        read = lambda **more: toolbox.call("read_file", {"path": "long"}, **more).text
        whole = read()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for round in range(200):
            arguments = {"path": "long", "offset": "1" + " " * 9 ** (round % 7)}
            try:
                signal.setitimer(signal.ITIMER_REAL, random.Random(round).uniform(1e-5, 4e-3))
                while True:
                    toolbox.call("read_file", arguments, on_output=round % 2 and print)
            except KeyboardInterrupt:
                assert read() == read(on_output=print) == whole
        print("whole")
    """
    with interpreter(workspace, Sleeper(), code) as process:
        assert finish(process) == "whole\n"


def test_an_unclosed_toolbox_ends_with_the_interpreter(workspace: Path) -> None:
    code = """
        print(toolbox.call("bash", {"command": "echo $TMPDIR"}).json()["stdout"], end="")
        toolbox.call("bash", {**bash, "background": True})
        sys.stdin.read()
    """
    sleeper = Sleeper()
    with interpreter(workspace, sleeper, code) as process:
        sleeper.started()
        tmpdir = Path(finish(process).strip())
    assert sleeper.count() == 0
    assert tmpdir.is_absolute() and not tmpdir.exists()


def test_a_forked_child_can_neither_use_nor_close_its_parents(workspace: Path) -> None:
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            try:
                toolbox.call("list_dir")
            except pinfold.Error as error:
                print("forked" in str(error))
            toolbox.close()
            print(pinfold.Toolbox().call("list_dir").is_error)
            sys.exit()
        os.wait()
        print(toolbox.call("list_dir").is_error)
    """
    with interpreter(workspace, Sleeper(), code) as process:
        assert finish(process) == "True\nFalse\nFalse\n"


def test_a_killed_interpreter_leaves_nothing_though_its_fork_lives(workspace: Path) -> None:
    code = """
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        toolbox.call("bash", bash)
    """
    sleeper = Sleeper()
    with interpreter(workspace, sleeper, code) as process:
        sleeper.started()
        process.kill()
        sleeper.ended()


def test_a_dropped_toolbox_ends_its_jobs(workspace: Path) -> None:
    sleeper = Sleeper()
    toolbox = Toolbox(workspace, session_exec=True, approver=lambda _: True)
    toolbox.call("bash", {"command": sleeper.command, "background": True})
    sleeper.started()
    bridge = Path(f"/proc/{toolbox._connection._process.pid}")
    del toolbox
    gc.collect()
    sleeper.ended()
    wait_until(lambda: not bridge.exists(), "the bridge is reaped")


def test_a_killed_bridge_fails_every_call_and_leaves_nothing(toolbox: Toolbox) -> None:
    sleepers = [Sleeper(), Sleeper()]
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(toolbox.call, "bash", {"command": it.command}) for it in sleepers]
        for sleeper in sleepers:
            sleeper.started()
        toolbox._connection._process.kill()
        for result in (*(call.result() for call in calls), toolbox.call("list_dir")):
            assert result.error_code == "internal"
            assert "signal 9" in result.text
    for sleeper in sleepers:
        sleeper.ended()
    with pytest.raises(Error, match="signal 9"):
        toolbox.tools()
