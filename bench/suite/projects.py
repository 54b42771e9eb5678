"""Published projects' own builds and tests, in a warm session and with no sandbox."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .harness import BACKENDS, REPOSITORY, Work, in_turns, program, ratio, row, server, table


def rust_project(scratch: Path) -> Path:
    fetcher = scratch / "fetcher"
    subprocess.run(["cargo", "new", "--quiet", "--vcs", "none", fetcher], check=True)
    for step in (["add", "--quiet", "semver@=1.0.26"], ["vendor", "--quiet"]):
        subprocess.run(["cargo", *step], cwd=fetcher, check=True, stdout=subprocess.DEVNULL)
    project = Path(shutil.move(fetcher / "vendor/semver", scratch / "semver"))
    subprocess.run(["cargo", "fetch", "--quiet"], cwd=project, check=True)
    return project


def python_project(scratch: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(scratch)]
    subprocess.run([*pip, "--no-binary", "toolz", "toolz==1.0.0"], check=True)
    subprocess.run(["tar", "--no-same-owner", "-xf", "toolz-1.0.0.tar.gz"], cwd=scratch, check=True)
    project = scratch / "toolz-1.0.0"
    subprocess.run([sys.executable, "-m", "venv", project / ".venv"], check=True)
    subprocess.run([project / ".venv/bin/pip", "install", "--quiet", "pytest"], check=True)
    return project


def node_project(scratch: Path) -> Path:
    """The Node package's own tools, with a cache inside that lets npm work offline."""
    project = scratch / "node-tools"
    project.mkdir()
    for name in ("package.json", "package-lock.json"):
        shutil.copy(REPOSITORY / "packages/node" / name, project)
    subprocess.run(["npm", "ci", "--silent", "--cache", ".npm"], cwd=project, check=True)
    return project


def build_and_test(scratch: Path) -> None:
    """The target is within a few percent, so a second unsandboxed contender shows the noise."""
    cargo = "rm -rf target && cargo test --offline --quiet --tests 2>&1"
    pytest = ".venv/bin/python -m pytest -q toolz"
    npm = "npm ci --silent --offline --no-audit --cache .npm"
    table("Work", "No sandbox ms", *BACKENDS, "No sandbox against itself")
    for name, project, command, rounds in (
        ("semver 1.0.26: clean build and `cargo test`", rust_project(scratch), cargo, 6),
        ("toolz 1.0.0: `pytest`", python_project(scratch), pytest, 10),
        ("TypeScript and ESLint: `npm ci`", node_project(scratch), npm, 4),
    ):
        bare = program(["bash", "-c", command], project)
        with ExitStack() as stack:
            work: dict[str, Work] = {"bare": bare}
            for backend in BACKENDS:
                session = stack.enter_context(server(project, f"--backend={backend}"))
                work[backend] = partial(session.bash, command)
            work["again"] = bare
            theirs, *others = in_turns(work, rounds).values()
        row(name, theirs, *(ratio(taken, theirs) for taken in others))
