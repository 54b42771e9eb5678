"""Timing, tables, and a minimal MCP client."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
PINFOLD = os.environ.get("PINFOLD_BINARY", str(REPOSITORY / "target/release/pinfold"))
BACKENDS = ("namespaces", "landlock")

Work = Callable[[], object]


def in_turns(contenders: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """Median milliseconds. Each round runs every contender, so drift hits them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds + 1):
        for name in order:
            start = time.perf_counter()
            contenders[name]()
            times[name].append((time.perf_counter() - start) * 1000)
        # Whoever follows a contender pays for the clean-up that it leaves to the kernel.
        order.reverse()
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def program(argv: Sequence[str | Path], cwd: Path) -> Work:
    """Starts a program as cheaply as Python can, and insists that it succeeds."""
    words = [str(word) for word in argv]
    path = shutil.which(words[0])
    if path is None:
        raise SystemExit(f"the benchmark needs `{words[0]}` on PATH")
    environment = dict(os.environ)
    quiet = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
    ]

    def run() -> None:
        os.chdir(cwd)
        _, status = os.waitpid(os.posix_spawn(path, words, environment, file_actions=quiet), 0)
        if status != 0:
            raise SystemExit(f"{' '.join(words)} ended with status {status}")

    return run


def table(*heads: str) -> None:
    row(*heads)
    row(*["---"] * len(heads))


def row(*cells: str | float) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f}×"


class Server:
    """`pinfold mcp` on pipes."""

    def __init__(self, workspace: Path, *flags: str) -> None:
        self.process = subprocess.Popen(
            [PINFOLD, "mcp", *flags], cwd=workspace, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self._last_id = 0
        client = {"name": "bench", "version": "0"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.ask("tools/list")

    def ask(self, method: str, **params: object) -> Any:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._input.write(json.dumps(request).encode() + b"\n")
        self._input.flush()
        return json.loads(self._output.readline())["result"]

    def call(self, tool: str, **arguments: object) -> str:
        result = self.ask("tools/call", name=tool, arguments=arguments)
        text = str(result["content"][0]["text"])
        if result["isError"]:
            raise SystemExit(f"{tool} failed: {text}")
        return text

    def bash(self, command: str) -> None:
        result = self.call("bash", command=command, timeout_ms=600_000)
        if not result.startswith('{"exit_code":0,'):
            raise SystemExit(f"{command} failed: {result}")

    def close(self) -> None:
        self._input.close()
        self.process.wait()
        self._output.close()


@contextmanager
def server(workspace: Path, *flags: str) -> Iterator[Server]:
    started = Server(workspace, *flags)
    try:
        yield started
    finally:
        started.close()
