"""Mutation testing of the policy crate. It fails if a mutant survives.

    python3 -m trials.mutants [--iterate] [PATTERN]

It needs Linux, bubblewrap and cargo-mutants, whose settings are .cargo/mutants.toml.
cargo-mutants makes the mutants, but would compile once for each. Here they share one build, and
only those that cannot, such as a constant's, are left to it. All of it happens in a copy under
target/mutants, where nothing else but private temporary folders can be written.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .suite import Suite
from .weave import PACKAGE, SETTINGS, Mutant, build, generate

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "target/mutants"
TREE = WORK / "tree"
RECORD = WORK / "outcomes.json"
INSIDE = "PINFOLD_MUTANTS_INSIDE"


def copy_tree() -> None:
    """Leaves files that are the same alone, so that cargo need not build them again."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output([*command, ".cargo", "Cargo.*", "crates"], cwd=ROOT, text=True)
    wanted = {TREE / name: ROOT / name for name in names.split("\0") if (ROOT / name).is_file()}
    for stale in set(TREE.glob("crates/**/*.*")) - wanted.keys():
        stale.unlink()
    for copy, original in wanted.items():
        if not copy.exists() or copy.read_bytes() != original.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(original.read_bytes())


def start_again_confined() -> None:
    confined = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    confined += ["--unshare-pid", "--unshare-net", "--die-with-parent"]
    for folder in ("/tmp", "/var/tmp"):
        confined += ["--perms", "1777", "--size", str(1 << 30), "--tmpfs", folder]
    confined += ["--ro-bind", str(ROOT), str(ROOT), "--bind", str(WORK), str(WORK)]
    variables = {INSIDE: "1", "TMPDIR": "/tmp", "CARGO_TARGET_DIR": str(TREE / "target")}
    os.execvpe("bwrap", [*confined, *sys.orig_argv], {**os.environ, **variables})


def judge(mutants: list[Mutant]) -> Iterator[tuple[Mutant, str, str]]:
    """Each mutant, with its outcome and what decided it."""
    program, unviable, apart = build(TREE, mutants)
    yield from ((mutant, "unviable", "") for mutant in unviable)
    suite = Suite(program, re.findall(r"--skip=\w+", (TREE / SETTINGS).read_text()))
    # Those in live/ come last, since they can make a test wait until it gives up.
    for mutant in sorted(mutants, key=lambda mutant: "/live/" in mutant.name):
        if mutant not in unviable and mutant not in apart:
            yield mutant, *suite.judge(mutant)
    if apart:
        yield from judge_one_by_one(apart)


def judge_one_by_one(mutants: set[Mutant]) -> Iterator[tuple[Mutant, str, str]]:
    names = [f"--re=^{re.escape(mutant.name)}$" for mutant in mutants]
    names += {f"--file={mutant.name.partition(':')[0]}" for mutant in mutants}
    command = ["cargo", "mutants", "--in-place", f"--package={PACKAGE}", f"--output={WORK}"]
    status = subprocess.run([*command, *names], cwd=TREE).returncode
    # These two say that mutants survived or timed out.
    if status not in (0, 2, 3):
        raise SystemExit(f"cargo mutants ended with status {status}")
    for outcome in ("caught", "missed", "timeout", "unviable"):
        found = (WORK / f"mutants.out/{outcome}.txt").read_text().splitlines()
        yield from ((m, outcome, "its own build") for m in mutants if m.name in found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterate", action="store_true", help="keep what earlier runs settled")
    parser.add_argument("pattern", nargs="?", default="", help="only mutants whose names match")
    options = parser.parse_args()
    if INSIDE not in os.environ:
        copy_tree()
        subprocess.run(["cargo", "fetch", "--locked", "--quiet"], cwd=TREE, check=True)
        start_again_confined()

    record = json.loads(RECORD.read_text()) if options.iterate and RECORD.exists() else {}
    record = {key: outcome for key, outcome in record.items() if outcome != "missed"}
    mutants = [mutant for mutant in generate(TREE) if re.search(options.pattern, mutant.name)]
    unsettled = [mutant for mutant in mutants if mutant.key not in record]
    for mutant, outcome, cause in judge(unsettled) if unsettled else ():
        print(f"{outcome:8} {mutant.name}{cause and f' ({cause})'}", flush=True)
        record[mutant.key] = outcome
        RECORD.write_text(json.dumps(record))

    counts = Counter(record.get(mutant.key, "not run") for mutant in mutants)
    print(f"{len(mutants)} mutants:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
    return int(not mutants or counts["missed"] + counts["not run"] > 0)


if __name__ == "__main__":
    sys.exit(main())
