"""Drafts, beside what people use in their place: a worktree, one with an install, and a copy."""

import io
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import tarfile
from pathlib import Path

from . import trees
from .harness import PINFOLD, Work, in_turns, program, ratio, row, table
from .projects import rust_project
from .undo import timed

SOURCES, PACKAGES, FILES_A_PACKAGE = 10_000, 100, 500
COMMIT = "git add -A; git -c user.name=A -c user.email=a@example.com -c gc.auto=0 commit -qm Import"
NPM = "--silent --offline --no-audit --no-fund --cache ../npm-cache"


def shell(script: str, folder: Path) -> Work:
    return program(["bash", "-ec", script], folder)


def inside(draft: str, script: str, folder: Path, backend: str = "namespaces") -> Work:
    """With no draft's name, it is a plain sandbox."""
    flags = [f"--backend={backend}", *([f"--draft={draft}"] if draft else [])]
    return program([PINFOLD, "exec", *flags, "--", "bash", "-ec", script], folder)


def pack(path: Path) -> None:
    """An npm package, with ten small files to a folder."""
    draw = random.Random(path.stem)
    files = {"package.json": json.dumps({"name": path.stem, "version": "1.0.0"})}
    for index in range(1, FILES_A_PACKAGE):
        files[f"d{index // 10}/f{index}.js"] = f"// {draw.random()}\n" * draw.randint(1, 200)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def node_project(top: Path) -> Path:
    """Committed, and not yet installed."""
    top.mkdir()
    workspace, names = trees.repository(top, SOURCES), [f"p{it}" for it in range(PACKAGES)]
    for name in names:
        pack(top / f"{name}.tgz")
    manifest = {"name": "app", "dependencies": {name: f"file:../{name}.tgz" for name in names}}
    (workspace / "package.json").write_text(json.dumps(manifest))
    (workspace / ".gitignore").write_text("node_modules\n")
    shell(f"npm install --package-lock-only {NPM}; {COMMIT}", workspace)()
    return workspace


def disk(*paths: Path) -> float:
    """In MiB. A file with several names counts once."""
    total = subprocess.check_output(["du", "-skc", *paths]).splitlines()[-1]
    return int(total.split()[0]) / 1024


def settled(work: Work) -> float:
    """Nobody pays for writing out what the last contender left."""
    os.sync()
    return timed(work)


def making(scratch: Path) -> None:
    top = scratch / "drafts"
    workspace, state = node_project(top), Path(os.environ["XDG_STATE_HOME"])
    worktree = "git worktree add -q --detach ../{0}; cd ../{0}"
    installing = settled(shell(f"{worktree.format('installed')}; npm ci {NPM}", workspace))
    shutil.move(top / "installed/node_modules", workspace)
    copying = settled(shell("cp -a . ../copy", workspace))

    state.mkdir(exist_ok=True)
    before, backends = disk(workspace, state), ["namespaces", "landlock"]
    first = settled(inside("d0", "true", workspace))
    times: dict[str, list[float]] = {name: [] for name in ["worktree", *backends]}
    for number, backend in zip(range(1, 8), itertools.cycle(backends)):
        times[backend].append(settled(inside(f"d{number}", "true", workspace, backend)))
        if backend == "landlock":
            times["worktree"].append(settled(shell(worktree.format(f"w{number}"), workspace)))
    taken = disk(workspace, state) - before
    bare, *later = map(statistics.median, times.values())

    table("Until it is ready", "ms", "Against a worktree", "With an install", "Against `cp -a`")
    for name, ms in (
        ("`git worktree add`", bare),
        ("`git worktree add` and `npm ci --offline`", installing),
        ("`cp -a`", copying),
        ("The first draft", first),
        *zip((f"A later draft, {backend}" for backend in backends), later, strict=True),
    ):
        row(name, ms, *(ratio(ms, other) for other in (bare, installing, copying)))

    print()
    table("Cost", "Drafts", "Compared with", "That", "Ratio")
    bound = 2 * disk(top / "w2") + disk(workspace / "node_modules")
    row("Eight, MiB", taken, "Sources twice, dependencies once", bound, ratio(taken, bound))
    starts = {name: inside(name, "true", workspace) for name in ("d1", "")}
    resumed, plain = in_turns(starts, rounds=20).values()
    row("Resuming, ms", resumed, "A plain start", plain, ratio(resumed, plain))
    for draft, count in (("d3", 1), ("d5", 100)):
        edit = f"for f in $(git ls-files {draft} | head -{count}); do echo x >> $f; done"
        inside(draft, edit, workspace)()
        shell(edit, top / "w2")()
        diffs = {
            "ours": program([PINFOLD, "draft", "diff", draft], workspace),
            "git": program(["git", "diff", "HEAD"], top / "w2"),
        }
        ours, gits = in_turns(diffs, rounds=3).values()
        row(f"`diff` of {count}, ms", ours, "`git diff`", gits, ratio(ours, gits))
        ours = settled(program([PINFOLD, "draft", "apply", "--yes", draft], workspace))
        merge = f"{COMMIT}; cd ../w4; git merge -q --ff-only $(git -C ../w2 rev-parse HEAD)"
        gits = settled(shell(merge, top / "w2"))
        row(f"`apply` of {count}, ms", ours, "`git commit` and `merge`", gits, ratio(ours, gits))


def building(scratch: Path) -> None:
    (scratch / "draft-builds").mkdir()
    project = rust_project(scratch / "draft-builds")
    shell(f"git init -q; echo target > .gitignore; {COMMIT}; cargo build -q", project)()
    table("semver 1.0.26", "No sandbox ms", "A plain sandbox", "A draft")
    for name, script in (
        ("A build that must compile nothing", "! cargo build --offline 2>&1 | grep Compiling"),
        ("A build after an edit", "echo >> src/lib.rs; cargo build --offline -q"),
    ):
        work = {
            "draft": inside("d", script, project),
            "plain": inside("", script, project),
            "bare": shell(script, project),
        }
        drafts, plain, bare = in_turns(work, rounds=8).values()
        row(name, bare, ratio(plain, bare), ratio(drafts, bare))
