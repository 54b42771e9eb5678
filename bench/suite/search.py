"""`grep` and `glob` over MCP, against ripgrep doing the same search."""

from functools import partial
from pathlib import Path

from . import trees
from .harness import in_turns, program, ratio, row, server, table

PATTERN = r"fn \w+_symbol\("
SEARCHES: dict[str, tuple[str, dict[str, str], list[str]]] = {
    "grep a literal": ("grep", {"pattern": trees.NEEDLE}, ["-l", trees.NEEDLE]),
    "grep a regex, with lines": (
        "grep",
        {"pattern": PATTERN, "output_mode": "content"},
        ["-n", PATTERN],
    ),
    "glob `**/*.rs`": ("glob", {"pattern": "**/*.rs"}, ["--files", "-g", "*.rs"]),
}


def against_ripgrep(scratch: Path) -> None:
    table("Files", "Search", "ripgrep ms", "Pinfold ms", "Ratio")
    for files, rounds in ((10_000, 40), (100_000, 10)):
        workspace = trees.repository(scratch, files)
        with server(workspace) as session:
            for name, (tool, arguments, flags) in SEARCHES.items():
                ours = partial(session.call, tool, **arguments)
                if ours() == "(no matches)":
                    raise SystemExit(f"{name} found nothing")
                theirs = program(["rg", *flags, "."], workspace)
                times = in_turns({"rg": theirs, "ours": ours}, rounds)
                row(f"{files:,}", name, *times.values(), ratio(times["ours"], times["rg"]))
