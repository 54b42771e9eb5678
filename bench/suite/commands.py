"""What it costs to start a command."""

from pathlib import Path

from . import peers, trees
from .harness import BACKENDS, PINFOLD, in_turns, program, ratio, row, server, table

TRUE = ["bash", "-c", "true"]


def cold(scratch: Path) -> None:
    """A new sandbox for one command, with the default policy."""
    table("Repository", "No sandbox ms", "bubblewrap ms", *BACKENDS)
    for files in (100, 10_000, 100_000):
        workspace = trees.repository(scratch, files)
        prefixes: list[list[str | Path]] = [[], peers.bubblewrap(workspace)]
        prefixes += [[PINFOLD, "exec", f"--backend={name}", "--"] for name in BACKENDS]
        work = {str(prefix): program([*prefix, *TRUE], workspace) for prefix in prefixes}
        bare, theirs, *ours = in_turns(work, rounds=100).values()
        row(f"{files:,} files", bare, theirs, *(ratio(taken, theirs) for taken in ours))


def patterns(scratch: Path) -> None:
    """A cold start on 10,000 files, with 20,000 lines in `.pinfoldignore`."""
    workspace = trees.repository(scratch, 10_000)
    table("Each line", "ms")
    for line in ("k{}.key", "*k{}*", "/d{}/*.k", "**/k{}/?"):
        lines = "".join(f"{line.format(number)}\n" for number in range(20_000))
        (workspace / ".pinfoldignore").write_text(lines)
        start = {"ours": program([PINFOLD, "exec", "--", *TRUE], workspace)}
        row(f"`{line.format('N')}`", *in_turns(start, rounds=5).values())
    (workspace / ".pinfoldignore").unlink()


def against_peers(scratch: Path) -> None:
    """The same cold start beside every peer. They are slow, so it takes fewer rounds."""
    workspace = trees.repository(scratch, 100)
    prefixes: dict[str, list[str | Path]] = {
        "none": [],
        "bubblewrap": peers.bubblewrap(workspace),
        "Pinfold": [PINFOLD, "exec", "--"],
        "Pinfold, Landlock": [PINFOLD, "exec", "--backend", "landlock", "--"],
        **peers.from_npm(scratch),
    }
    work = {name: program([*prefix, *TRUE], workspace) for name, prefix in prefixes.items()}
    times = in_turns(work | peers.from_pypi(workspace, ["/bin/bash", *TRUE[1:]]), rounds=30)
    table("Sandbox", "ms", "Against bubblewrap")
    for name, taken in times.items():
        row(name, taken, ratio(taken, times["bubblewrap"]))


def warm(scratch: Path) -> None:
    """One more command in a running session, as a whole MCP round trip."""
    workspace = trees.repository(scratch, 10_000)
    table("Session", "Bare ms", "Pinfold ms", "Ratio")
    for flags in ([], ["--backend=landlock"], ["--mode", "create"], ["--no-sandbox", "--no-undo"]):
        with server(workspace, *flags) as session:
            work = {"bare": program(TRUE, workspace), "ours": lambda: session.bash("true")}
            times = in_turns(work, rounds=500)
        row(" ".join(flags) or "default", *times.values(), ratio(times["ours"], times["bare"]))


def wrap(scratch: Path) -> None:
    """What wrapping adds to the start of an agent that has a key, settings and 20 skills."""
    home = scratch / "home"
    files = {f".claude/skills/{number}/SKILL.md": "A skill.\n" for number in range(20)}
    files |= {".claude/settings.json": "{}", ".claude.json": "{}", "bin/claude": "#!/bin/sh\n"}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "bin/claude").chmod(0o755)
    user = ["env", "-i", f"HOME={home}", f"PATH={home}/bin:/usr/bin:/bin"]
    user += ["ANTHROPIC_API_KEY=sk-ant-api03-" + "k" * 40]
    table("Repository", "Bare ms", "Wrapped ms", "Added ms")
    for count in (100, 10_000):
        workspace = trees.repository(scratch, count)
        bare, ours = ([*user, *words, "claude"] for words in ([], [PINFOLD, "wrap"]))
        work = {"bare": program(bare, workspace), "ours": program(ours, workspace)}
        times = in_turns(work, rounds=100)
        row(f"{count:,} files", *times.values(), times["ours"] - times["bare"])
