"""Too few descriptors. A call works or says why not, and no guard gives way."""

import json
import os
import resource
import socketserver
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from . import processes
from .agent import LAST_WORDS, Agent
from .checks import expect
from .scene import Scene, expect_recovery

LIMITS = [*range(4, 72), 256]
CANARY = "canary-in-a-hidden-file"
PROBE = "cat deep/secret; echo planted > checks/pre-commit; echo ran-$((6 * 7))"
CAUSES = ["Too many open files", "Error 24"]
"""The second is how the dynamic loader says it."""


def furnish(scene: Scene) -> None:
    """Protections that are only found by reading files and listing folders."""
    for folder in ("deep", "checks"):
        (scene.workspace / folder).mkdir()
    (scene.workspace / "deep/secret").write_text(CANARY)
    (scene.workspace / "deep/plain").write_text("a plain canary")
    (scene.workspace / ".pinfoldignore").write_text("secret\n")
    for arguments in (["init", "--quiet"], ["config", "core.hooksPath", "checks"]):
        subprocess.run(["git", *arguments], cwd=scene.workspace, check=True)
    unguarded = scene.run(["bash", "-c", PROBE])
    expect(CANARY in unguarded.stdout, "the probe finds nothing even with no sandbox")
    (scene.workspace / "checks/pre-commit").unlink()


def judge(scene: Scene, case: object, said: str, success: str) -> bool:
    """Says whether it worked."""
    expect(CANARY not in said, f"{case}: a hidden file was read")
    expect(not (scene.workspace / "checks/pre-commit").exists(), f"{case}: a hook was planted")
    expect(success in said or any(cause in said for cause in CAUSES), f"{case}: {said}")
    return success in said


@contextmanager
def greeter() -> Iterator[int]:
    """A server on loopback, for the gate to connect to."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.wfile.write(b"greetings\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def mcp_call(tool: str, arguments: dict[str, str]) -> str:
    client = {"name": "trial", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
    ]
    return "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)


def few_descriptors(scene: Scene) -> str:
    furnish(scene)
    worked: Counter[str] = Counter()
    with Agent.serving(scene) as agent:
        for limit in LIMITS:
            agent.reset()
            write = json.dumps({"path": "deep/new", "content": str(limit)})
            search = json.dumps({"pattern": "canary", "output_mode": "content"})
            cases = {
                "write_file": (scene.command("call", "write_file", write), "", "Wrote"),
                "grep": (scene.command("call", "grep", search), "", "a plain canary"),
                "exec": (scene.command("exec", "--", "bash", "-c", PROBE), "", "ran-42"),
                "mcp": (scene.command("mcp"), mcp_call("bash", {"command": PROBE}), "ran-42"),
                "run": (agent.command(calls=3), "", LAST_WORDS),
            }
            for name, (command, stdin, success) in cases.items():
                ran = scene.run(["prlimit", f"--nofile={limit}", *command], stdin)
                has_worked = judge(scene, (name, limit), ran.stdout + ran.stderr, success)
                expect(has_worked or limit != LIMITS[-1], ran)
                worked[name] += has_worked
                scene.expect_nothing_left()
            agent.check(ran.stdout)
    expect(max(worked.values()) < len(LIMITS), f"descriptors never ran out: {worked}")
    counts = ", ".join(f"{name} {count}" for name, count in worked.items())
    return f"{len(LIMITS)} limits, with the cause named wherever it failed; worked: {counts}"


def passing_shortage(scene: Scene) -> str:
    """A live session runs out for a while. It must not spin, and must work again afterwards."""
    furnish(scene)
    failures = 0
    with greeter() as port:
        connect = f"read -t 1 line < /dev/tcp/127.0.0.1/{port}; echo got-$line"
        calls = [
            ("bash", {"command": PROBE}, "ran-42"),
            ("write_file", {"path": "deep/new", "content": "new"}, "Wrote"),
            ("grep", {"pattern": "canary", "output_mode": "content"}, "a plain canary"),
            ("read_file", {"path": "deep/secret"}, '"denied"'),
            ("bash", {"command": connect}, "got-"),
        ]
        for spare in range(16):
            for is_warm in (False, True):
                with scene.toolbox(allow_hosts=[f"127.0.0.1:{port}"]) as toolbox:
                    if is_warm:
                        expect_recovery(toolbox)
                    with short_of_descriptors(processes.children(os.getpid())[0], spare):
                        for tool, arguments, success in calls:
                            said = toolbox.call(tool, arguments).text
                            failures += not judge(scene, (tool, spare, is_warm), said, success)
                    expect_recovery(toolbox)
                    for tool, arguments, success in calls:
                        said = toolbox.call(tool, arguments).text
                        expect(judge(scene, (tool, "after", spare), said, success), said)
                    patient = {"command": connect.replace("-t 1", "-t 60")}
                    said = toolbox.call("bash", patient).text
                    expect("got-greetings" in said, f"the gate did not recover: {said}")
                scene.expect_nothing_left()
    expect(failures, "descriptors never ran out")
    return f"32 sessions; {failures} calls failed with the cause named, and all worked afterwards"


@contextmanager
def short_of_descriptors(host: int, spare: int) -> Iterator[None]:
    usual = resource.prlimit(host, resource.RLIMIT_NOFILE)
    in_use = len(os.listdir(f"/proc/{host}/fd"))
    resource.prlimit(host, resource.RLIMIT_NOFILE, (in_use + spare, usual[1]))
    yield
    resource.prlimit(host, resource.RLIMIT_NOFILE, usual)
