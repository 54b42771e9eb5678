"""Load and faults, each bounded and under a memory cap. Afterwards nothing may be damaged or left.

    python3 -m trials.faults target/release/pinfold

It needs Linux, git, and util-linux's prlimit and unshare. It signals only processes that it
started, writes only in a temporary folder, and connects only to listeners of its own on loopback.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from . import applying, descriptors, full_disk, kills, load, processes, undoing
from .scene import Scene

MEMORY_CAP = 2 << 30
BACKENDS = ["namespaces", "landlock"]
PARTS = {
    part.__name__: part
    for part in (
        load.many_callers,
        load.many_sessions,
        kills.killed_toolbox,
        kills.killed_agent,
        undoing.killed_amid_writes,
        applying.killed_apply,
        full_disk.full_disk,
        descriptors.few_descriptors,
        descriptors.passing_shortage,
    )
}


def run(name: str, backend: str, seed: int) -> None:
    """Runs one part in this process, to which every orphan falls."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    processes.adopt_orphans()
    started = time.monotonic()
    with Scene.set_up(backend, seed) as scene:
        seen = PARTS[name](scene)
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    cost = f"{time.monotonic() - started:.0f} s, largest process {largest} MiB"
    print(f"ok      {name} on {backend}: {seen} ({cost})")


def run_apart(name: str, backend: str, given: argparse.Namespace) -> bool:
    command = [sys.executable, "-m", __package__, given.binary, "--here", f"--seed={given.seed}"]
    if PARTS[name] is full_disk.full_disk:
        command = [*full_disk.own_mounts(), *command]
    bounded = ["timeout", "--foreground", "--signal=KILL", "30m", *command]
    if subprocess.run([*bounded, f"--part={name}", f"--backend={backend}"]).returncode:
        print(f"FAILED  {name} on {backend}", flush=True)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: both")
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ["PINFOLD_BINARY"] = str(Path(given.binary).resolve())
    runs = [
        (name, backend) for name in given.part or PARTS for backend in given.backend or BACKENDS
    ]
    if given.here:
        run(*runs[0], given.seed)
    elif False in [run_apart(name, backend, given) for name, backend in runs]:
        sys.exit(1)


if __name__ == "__main__":
    main()
