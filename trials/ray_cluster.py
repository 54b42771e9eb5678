"""Runs the Ray example on two nodes, and kills one of them in the middle of a task.

    python3 -m venv target/trials && target/trials/bin/pip install '.[ray]'
    target/trials/bin/python trials/ray_cluster.py

It moves into network and PID namespaces of its own first. So Ray has only a loopback, and every
process ends with the trial.
"""

import fcntl
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1] / "packages/python"
sys.path.append(str(PACKAGE / "tests"))

from support import (  # noqa: E402
    PRICE,
    REQUEST_USD,
    Messages,
    Reply,
    Sleeper,
    model_server,
    snippets,
    wait_until,
    with_model,
)

INSIDE = "--inside"
HEAD = "127.0.0.1:6379"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": os.urandom(32).hex(),
    "PYTHONUNBUFFERED": "1",
}


def expect(step: str, holds: bool, evidence: object) -> None:
    if not holds:
        sys.exit(f"FAILED {step}: {evidence}")
    print(f"ok     {step}", flush=True)


def enter_namespaces() -> None:
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    unshare = ["unshare", *as_user, "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    inside = [sys.executable, __file__, INSIDE, os.readlink("/proc/self/ns/net")]
    with tempfile.TemporaryDirectory(prefix="ray-") as scratch:
        status = subprocess.run([*unshare, *inside, scratch], env=os.environ | VARIABLES).returncode
    sys.exit(status)


def start_node(scratch: Path, *flags: str, **variables: str) -> subprocess.Popen[bytes]:
    small = ["--num-cpus=1", "--object-store-memory=80000000", "--node-ip-address=127.0.0.1"]
    ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--disable-usage-stats"]
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as log:
        node = subprocess.Popen([*ray, *small, *flags], stdout=log, env=os.environ | variables)

    def started() -> bool:
        return b"--block" in Path(log.name).read_bytes()

    wait_until(lambda: started() or node.poll() is not None, "the node has started")
    expect("a node starts", started(), Path(log.name).read_text())
    return node


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def program(pid: int) -> str:
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(os.readlink(f"/proc/{pid}/exe")).name
    return ""


def run_example(scratch: Path, url: str, prompts: list[str], *flags: str) -> subprocess.Popen[str]:
    tasks = scratch / "tasks.jsonl"
    lines = (json.dumps({"repository": str(scratch / "repo"), "prompt": it}) for it in prompts)
    tasks.write_text("\n".join(lines))
    example = [sys.executable, str(PACKAGE / "examples/ray_batch.py"), str(tasks), str(scratch)]
    model = ["--model", "compatible/scripted", "--base-url", url, "--price", *map(str, PRICE)]
    words = [*example, "--address", HEAD, *model, *flags]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def results_of(example: subprocess.Popen[str]) -> list[Any]:
    lines = example.communicate(timeout=600)[0].splitlines()
    return [json.loads(line) for line in lines if line.startswith('{"task"')]


def survive_a_lost_node(scratch: Path, doomed: subprocess.Popen[bytes]) -> None:
    """Each task writes its file. On the doomed node it then hangs, as its variable says."""
    sleeper, requests = Sleeper(), Counter[str]()

    def script(messages: Messages) -> Reply:
        name = re.findall(r"task-\d", str(messages))[0]
        requests[name] += 1
        command = f'echo line >> {name}; if [ -n "$DOOMED" ]; then {sleeper.command}; fi'
        return "Done." if messages[-1]["role"] == "tool" else ("bash", {"command": command})

    with model_server(script) as url:
        prompts = [f"task-{number}" for number in range(4)]
        example = run_example(scratch, url, prompts, "--budget", "1", "--max-cost", "0.1")
        sleeper.started()
        clone = (sleeper.processes()[0] / "cwd").readlink()
        everything = family(doomed.pid)
        ours = {it for pid in everything if program(pid) == "pinfold" for it in family(pid)}
        expect("a task runs on the second node", len(ours) > 2 and clone.exists(), ours)
        # Only Ray's own processes are killed. Pinfold's must end by themselves.
        for pid in set(everything) - ours:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(program, ours)), "the lost task's processes have ended")
        expect(
            "it leaves no process and no clone", not sleeper.count() and not clone.exists(), clone
        )
        results = results_of(example)

    expect("every task finishes", [it["reason"] for it in results] == ["finished"] * 4, results)
    retried = [it for it in results if it["attempts"] > 1]
    expect("the lost task was retried", bool(retried), results)
    added = [re.findall(r"(?m)^\+(?!\+).*", (scratch / f"{n}.patch").read_text()) for n in range(4)]
    expect("from a clean workspace", added == [["+line"]] * 4, added)
    billed, known = requests.total() * REQUEST_USD, sum(it["cost_usd"] for it in results)
    at_most = known + sum(it["forfeited_usd"] for it in results)
    expect("its allowance covers what it spent", known < billed <= at_most <= 1, (billed, results))


def stay_within_the_budget(scratch: Path) -> None:
    """The model never stops, so only the budget can."""
    budget, requests = 0.04, list[None]()

    def script(_: Messages) -> Reply:
        requests.append(None)
        return "bash", {"command": f"echo {len(requests)}"}

    with model_server(script) as url:
        limits = ["--budget", str(budget), "--max-cost", "0.02"]
        results = results_of(run_example(scratch, url, ["Go on."] * 5, *limits))
    billed = len(requests) * REQUEST_USD
    expect("one budget stops them all", [it["reason"] for it in results] == ["budget"] * 5, results)
    expect(f"${billed:.3f} of ${budget} is spent", budget / 2 < billed <= budget, results)


def follow_the_manual(scratch: Path) -> None:
    [code] = snippets(PACKAGE.parents[1] / "docs/frameworks.md", "Ray")
    with model_server(lambda _: "Done.") as url:
        words = [sys.executable, "-c", with_model(code, url), str(scratch / "repo")]
        printed = subprocess.check_output(words, env=os.environ | {"RAY_ADDRESS": HEAD}, text=True)
    expect("the manual's example runs", f"finished {REQUEST_USD} 0" in printed, printed)


def main(outer_network: str, scratch: Path) -> None:
    is_apart = os.getpid() == 1 and os.readlink("/proc/self/ns/net") != outer_network
    expect("the trial has namespaces of its own", is_apart, outer_network)
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    commit = "git -c user.name=trial -c user.email=trial@example.com commit -qm start"
    create = f"git init -q repo; cd repo; echo text > README; git add .; {commit}"
    subprocess.run(["sh", "-ec", create], cwd=scratch, check=True)

    start_node(scratch, "--head", "--include-dashboard=false", f"--temp-dir={scratch}")
    doomed = start_node(scratch, f"--address={HEAD}", DOOMED="1")
    survive_a_lost_node(scratch, doomed)
    stay_within_the_budget(scratch)
    follow_the_manual(scratch)


if __name__ == "__main__":
    if sys.argv[1:2] != [INSIDE]:
        enter_namespaces()
    main(sys.argv[2], Path(sys.argv[3]))
