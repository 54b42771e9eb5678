"""The packages' `Sandbox` beside a bare subprocess: a warm start, throughput, and memory."""

import asyncio
import io
import os
import subprocess
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

from . import parts_in_rust, trees
from .harness import Work, in_turns, ratio, row, table
from .memory import mebibytes
from .packages import BATCH, repeat

import pinfold  # isort: skip (`packages` puts it on the path)

PIECE = bytes(1 << 20)
GIBIBYTE, TIMED = 1024, 256
"""In pieces."""


def against_subprocess(scratch: Path) -> None:
    workspace = trees.repository(scratch, 102)
    with pinfold.Sandbox(workspace) as sandbox:
        start(sandbox)
        print()
        throughput(sandbox)
    print()
    memory(workspace)
    print()
    parts_in_rust.in_node("bench-sandbox.mjs", workspace)


def start(sandbox: pinfold.Sandbox) -> None:
    loop, awaited = asyncio.new_event_loop(), sandbox.as_async()

    async def in_a_task() -> None:
        for _ in range(BATCH):
            await awaited.exec(["true"])

    work: dict[str, Work] = {
        "bare": partial(repeat, partial(subprocess.run, ["true"], capture_output=True)),
        "exec": partial(repeat, partial(sandbox.exec, ["true"])),
        "exec, asyncio": lambda: loop.run_until_complete(in_a_task()),
    }
    times = in_turns(work, rounds=100)
    loop.close()
    bare = times.pop("bare")
    table("A warm `true`", "subprocess.run ms", "Pinfold ms", "Ratio")
    for name, ours in times.items():
        row(name, bare / BATCH, ours / BATCH, ratio(ours, bare))


def throughput(sandbox: pinfold.Sandbox) -> None:
    table(f"{TIMED} MiB", "A pipe, MiB/s", "Pinfold, MiB/s", "Ratio")
    for name, (bare, ours) in transfers(sandbox, TIMED).items():
        pipe, taken = in_turns({"bare": bare, "ours": ours}, rounds=5).values()
        row(name, *(f"{TIMED * 1000 / ms:.0f}" for ms in (pipe, taken)), ratio(pipe, taken))


def memory(workspace: Path) -> None:
    me = os.getpid()
    table("1 GiB", "Python's growth, MiB", "Pinfold's peak, MiB")
    with pinfold.Sandbox(workspace) as sandbox:
        for name, (_, work) in transfers(sandbox, GIBIBYTE).items():
            # This resets the peak.
            Path("/proc/self/clear_refs").write_text("5")
            before = mebibytes(me, "status", "VmRSS")
            work()
            bridge = mebibytes(sandbox._connection._process.pid, "status", "VmHWM")
            row(name, mebibytes(me, "status", "VmHWM") - before, bridge)


def transfers(sandbox: pinfold.Sandbox, pieces: int) -> dict[str, tuple[Work, Work]]:
    """Each way to move that much, through a bare pipe and through the sandbox."""
    size, file = pieces * len(PIECE), sandbox.workspace / f"{pieces}.bin"
    source, sink = ["head", "-c", str(size), "/dev/zero"], ["sh", "-c", "cat > /dev/null"]

    def whole(counts: Iterable[int]) -> None:
        if sum(counts) != size:
            raise SystemExit("bytes were lost")

    def drain(stream: IO[bytes] | None) -> None:
        assert isinstance(stream, io.BufferedReader)
        whole(map(len, iter(partial(stream.read1, 1 << 16), b"")))

    def feed(stream: IO[bytes] | None) -> None:
        assert stream
        stream.writelines([PIECE] * pieces)
        stream.close()

    def from_pipe(argv: list[str]) -> None:
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            drain(process.stdout)

    def to_pipe(argv: list[str]) -> None:
        with subprocess.Popen(argv, stdin=subprocess.PIPE) as process:
            feed(process.stdin)

    def from_exec() -> None:
        counts: list[int] = []
        sandbox.exec(source, on_output=lambda _, data: counts.append(len(data)))
        whole(counts)

    def from_spawn() -> None:
        with sandbox.spawn(source) as process:
            drain(process.stdout)

    def to_spawn() -> None:
        with sandbox.spawn(sink, stdin=True) as process:
            feed(process.stdin)
            process.wait()

    # A new file each time, so that undo has no old content to keep.
    def to_file(write: Work) -> None:
        file.unlink(missing_ok=True)
        write()

    return {
        "exec's output": (partial(from_pipe, source), from_exec),
        "spawn's output": (partial(from_pipe, source), from_spawn),
        "spawn's input": (partial(to_pipe, sink), to_spawn),
        "write_bytes": (
            partial(to_file, partial(to_pipe, ["sh", "-c", 'cat > "$0"', str(file)])),
            partial(to_file, partial(sandbox.write_bytes, file, [PIECE] * pieces)),
        ),
        "read_chunks": (
            partial(from_pipe, ["cat", str(file)]),
            lambda: whole(map(len, sandbox.read_chunks(file))),
        ),
    }
