"""Runs the conformance suite and `pinfold doctor` on each backend, and tabulates the results.

here       on this kernel
denied     in a process that is denied user namespaces
container  the same, and denied `pidfd_getfd` as in a default Docker container
qemu       on Debian 12's 6.1 kernel; needs Debian 12 on x86_64, qemu-system-x86 and cpio
arm        on that kernel for Arm; needs its Rust target, and the packages that arm.py names
check      runs nothing: fails if docs/platforms.md differs from the recorded results
"""

import argparse
import functools
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arm
import qemu
import table
from record import Record

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
RESULTS = HERE / "results"
PAGE = REPOSITORY / "docs/platforms.md"
GUEST_FILES = REPOSITORY / "target/qemu"

# `native` is the twin with no sandbox, on which each guarded act must succeed.
BACKENDS = {
    "here": ["namespaces", "landlock", "native"],
    "denied": ["landlock"],
    "container": ["landlock"],
    "qemu": ["namespaces", "landlock"],
    "arm": ["namespaces", "landlock"],
    "macos": ["seatbelt", "native"],
}

GUESTS = {
    "qemu": lambda: qemu.x86(GUEST_FILES),
    "arm": lambda: qemu.aarch64(arm.unpack_packages(GUEST_FILES)),
}

SECCOMP_UNSHARE_CLONE = {"x86_64": "317,272,56", "aarch64": "277,97,220"}
PIDFD_GETFD, NO_CALL = 438, 0xFFFF


def build(place: str) -> tuple[Path, Path]:
    """The suite and the `pinfold` binary."""
    command = ["cargo", "test", "--no-run", "--message-format=json-render-diagnostics"]
    command += ["-p", "pinfold-sandbox", "-p", "pinfold-cli", "--test", "it"]
    if place == "arm":
        linker = f'target.{arm.TARGET}.linker="aarch64-linux-gnu-gcc"'
        command += ["--target", arm.TARGET, "--config", linker]
    for crate in ["policy", "sandbox"] if place in GUESTS else []:
        command += ["--config", f"profile.dev.package.pinfold-{crate}.opt-level=2"]
    output = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    built = {
        (Path(made["manifest_path"]).parent.name, made["target"]["name"]): Path(made["executable"])
        for made in map(json.loads, output.splitlines())
        if made.get("executable")
    }
    return built["pinfold-sandbox", "it"], built["pinfold-cli", "pinfold"]


def denied(place: str, command: list[str]) -> list[str]:
    """`command` under a container's seccomp filter, which changes nothing for other processes."""
    calls = SECCOMP_UNSHARE_CLONE[platform.machine()]
    calls += f",{PIDFD_GETFD if place == 'container' else NO_CALL}"
    launcher = REPOSITORY / "crates/pinfold-sandbox/tests/it/container.py"
    return [sys.executable, str(launcher), calls, *command]


def run(
    place: str, suite: Path, binary: Path, only: str, sudo: bool, backends: list[str]
) -> Record:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        scratch = Path(name)
        scratch.chmod(0o755)
        programs = scratch / "programs"
        (programs / "empty").mkdir(parents=True)
        shutil.copy(suite, programs / "suite")
        shutil.copy(binary, programs / "pinfold")
        script = str(shutil.copy(HERE / "run.sh", programs))
        command = [script, str(programs), only, *backends]
        if place in GUESTS:
            command = qemu.in_guest(command, programs, GUESTS[place](), scratch)
        if place in ("denied", "container"):
            command = denied(place, command)
            trial = denied(place, [str(binary), "exec", "--backend=namespaces", "true"])
            if subprocess.run(trial, cwd=programs, check=False).returncode != 125:
                sys.exit("user namespaces are still allowed, so this run would show nothing")
        if sudo:
            command = ["sudo", *command]
        lines = []
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace"
        ) as process:
            for line in process.stdout or []:
                print(line, end="", flush=True)
                lines.append(line)
        return Record.parse("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("place", choices=["here", "denied", "container", *GUESTS, "check"])
    parser.add_argument("--record", action="store_true", help="keep the results; update the docs")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases that match")
    parser.add_argument("--sudo", action="store_true", help="build as you, and run as root")
    parser.add_argument("--built", nargs=2, type=Path, metavar=("SUITE", "PINFOLD"))
    arguments = parser.parse_args()

    if arguments.place == "check":
        if PAGE.read_text() != table.updated(PAGE.read_text(), RESULTS):
            sys.exit(f"{PAGE} does not show the recorded results")
        return
    place = "macos" if (arguments.place, sys.platform) == ("here", "darwin") else arguments.place
    suite, binary = map(Path.resolve, arguments.built or build(place))
    run_on = functools.partial(run, place, suite, binary, arguments.only, arguments.sudo)
    if place in GUESTS:
        # An emulated core is one thread, so each backend gets a guest of its own.
        GUESTS[place]()
        parts = ThreadPoolExecutor().map(run_on, [[backend] for backend in BACKENDS[place]])
        record = functools.reduce(Record.updated_by, parts)
    else:
        record = run_on(BACKENDS[place])
    if arguments.record:
        file = RESULTS / f"{place}.json"
        is_part = arguments.only and file.exists()
        (Record.load(file).updated_by(record) if is_part else record).save(file)
        PAGE.write_text(table.updated(PAGE.read_text(), RESULTS))
    for backend, findings in record.backends.items():
        print(f"{backend}: {len(findings.passed)} passed, {len(findings.failed)} failed")
    if not record.backends or any(findings.failed for findings in record.backends.values()):
        sys.exit(1)


main()
