"""Compiles many mutants into one test program, in which a variable chooses among them."""

import hashlib
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGE = "pinfold-policy"
SETTINGS = ".cargo/mutants.toml"
LIB = f"crates/{PACKAGE}/src/lib.rs"
BUILD = ["cargo", "test", "--no-run", "--test=it", f"--package={PACKAGE}", "--message-format=json"]
# In the run's private /tmp.
REACHED = Path("/tmp/reached")

SWITCH = """
/// The mutant to run. With none chosen, each function says once that it was reached.
fn chosen_mutant(function: &str, is_reached: &std::sync::Once) -> usize {
    static CHOSEN: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap().parse().unwrap());
    // Some tests leave no descriptor to open the log with.
    if *CHOSEN == 0
        && !is_reached.is_completed()
        && let Ok(mut log) = std::fs::File::options().append(true).open("LOG")
    {
        is_reached.call_once(|| std::io::Write::write_all(&mut log, function.as_bytes()).unwrap());
    }
    *CHOSEN
}
""".replace("LOG", str(REACHED))


@dataclass(frozen=True)
class Body:
    """A function's statements, by their place in a file."""

    file: str
    start: int
    end: int
    returns: str

    def __str__(self) -> str:
        return f"{self.file}@{self.start}"


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    # None outside a function.
    body: Body | None
    # The mutated body.
    text: str

    @property
    def key(self) -> str:
        """Stays the same while the mutant's own function does."""
        file, _, _, change = self.name.split(":", 3)
        return hashlib.sha256(f"{file}{change}{self.text}".encode()).hexdigest()


def listed(tree: Path, *options: str) -> list[dict[str, Any]]:
    command = ["cargo", "mutants", "--list", "--json", f"--package={PACKAGE}", *options]
    found: list[dict[str, Any]] = json.loads(subprocess.check_output(command, cwd=tree))
    return found


def generate(tree: Path) -> list[Mutant]:
    """The mutants that cargo-mutants makes, less those that its settings exclude."""
    everything = listed(tree, "--no-config")
    sources = {file: (tree / file).read_text() for file in {entry["file"] for entry in everything}}

    def span(entry: dict[str, Any]) -> tuple[int, int]:
        lines = sources[entry["file"]].split("\n")
        start, end = (
            sum(len(line) + 1 for line in lines[: at["line"] - 1]) + at["column"] - 1
            for at in (entry["span"]["start"], entry["span"]["end"])
        )
        return start, end

    # A mutant that replaces a whole body tells where that body is.
    bodies = {
        Body(entry["file"], *span(entry), entry["function"]["return_type"])
        for entry in everything
        if entry["genre"] == "FnValue"
    }
    # cargo-mutants 27.1 applies no pattern to the mutants that delete a field.
    excluded = re.findall(r"^ +'(.+?)',", (tree / SETTINGS).read_text(), re.MULTILINE)
    mutants = []
    for number, entry in enumerate(listed(tree), 1):
        if any(re.search(pattern, entry["name"]) for pattern in excluded):
            continue
        file, (start, end) = entry["file"], span(entry)
        around = (b for b in bodies if b.file == file and b.start <= start and end <= b.end)
        body = min(around, key=lambda body: body.start, default=None)
        first, last = (body.start, body.end) if body else (0, None)
        text = f"{sources[file][first:start]}{entry['replacement']} {sources[file][end:last]}"
        mutants.append(Mutant(number, entry["name"], body, text))
    return mutants


def pieces(source: str, bodies: dict[Body, list[Mutant]]) -> Iterator[tuple[str, list[Mutant]]]:
    """A file with a `match` for each body, in pieces, each with the mutants that depend on it."""
    done = 0
    for body in sorted(bodies, key=lambda body: body.start):
        # Two bodies that return `impl Iterator` return two types.
        is_opaque = body.returns.startswith("-> impl Iterator")
        before, after = ("Box::new({", "}) as Box<dyn Iterator<Item = _>>,\n")
        before, after = (before, after) if is_opaque else ("{", "}\n")
        yield source[done : body.start], []
        yield "static REACHED: std::sync::Once = std::sync::Once::new();\n", bodies[body]
        yield f'match crate::chosen_mutant("{body}\\n", &REACHED) {{\n', bodies[body]
        for mutant in bodies[body]:
            yield f"{mutant.number} => {before}{mutant.text}{after}", [mutant]
        yield f"_ => {before}{source[body.start : body.end]}{after}}}", bodies[body]
        done = body.end
    yield source[done:], []


def build(tree: Path, mutants: list[Mutant]) -> tuple[str, set[Mutant], set[Mutant]]:
    """The test program, the mutants that do not compile, and those that cannot be woven in."""
    files = {mutant.body.file for mutant in mutants if mutant.body} | {LIB}
    sources = {file: (tree / file).read_text() for file in files}
    unviable: set[Mutant] = set()
    apart = {mutant for mutant in mutants if not mutant.body}
    try:
        while True:
            woven = [mutant for mutant in mutants if mutant not in unviable and mutant not in apart]
            owners = {file: weave(tree, file, source, woven) for file, source in sources.items()}
            output = subprocess.run(BUILD, cwd=tree, stdout=subprocess.PIPE, text=True)
            messages = [json.loads(line) for line in output.stdout.splitlines()]
            if output.returncode == 0:
                program = next(m["executable"] for m in messages if m.get("executable"))
                return program, unviable - apart, apart
            errors = [m["message"] for m in messages if m["reason"] == "compiler-message"]
            for span in (s for error in errors for s in error["spans"] if s["is_primary"]):
                while span["expansion"]:
                    span = span["expansion"]["span"]
                pieces_of_file = owners.get(span["file_name"], [])
                piece = next((p for p in pieces_of_file if span["byte_start"] < p[0]), None)
                if piece:
                    (unviable if piece[1] else apart).update(piece[2])
            if unviable.isdisjoint(woven) and apart.isdisjoint(woven):
                raise SystemExit("".join(error["rendered"] for error in errors) or "no build")
    finally:
        for file, source in sources.items():
            (tree / file).write_text(source)


def weave(
    tree: Path, file: str, source: str, mutants: list[Mutant]
) -> list[tuple[int, bool, list[Mutant]]]:
    """Rewrites a file. For each piece: its last byte, whether it is mutated, and its mutants."""
    bodies = defaultdict(list)
    for mutant in mutants:
        if mutant.body and mutant.body.file == file:
            bodies[mutant.body].append(mutant)
    text, owners = bytearray(b"#![allow(warnings)]\n"), []
    for piece, dependent in pieces(source + SWITCH if file == LIB else source, bodies):
        text += piece.encode()
        is_mutated = any(piece.startswith(f"{mutant.number} =>") for mutant in dependent)
        owners.append((len(text), is_mutated, dependent))
    (tree / file).write_bytes(text)
    return owners
