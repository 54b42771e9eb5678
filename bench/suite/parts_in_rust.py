"""The parts that need a crate's own interface. Each is an example that prints its own table."""

import os
import subprocess
from pathlib import Path

from . import trees
from .harness import PINFOLD, REPOSITORY, table


def example(crate: str, name: str, *arguments: str | Path, profile: str = "release") -> None:
    cargo = ["cargo", "run", "--quiet", "--locked", "--profile", profile, "--package", crate]
    subprocess.run([*cargo, "--example", name, "--", *arguments], cwd=REPOSITORY, check=True)


def gate(_: Path) -> None:
    example("pinfold-gate", "gate_cost")


def verdicts(_: Path) -> None:
    example("pinfold-shell", "verdict_time")


# These two only drive the release binary, so they need no optimisation of their own.
def agent(_: Path) -> None:
    example("pinfold-cli", "agent_bench", PINFOLD, profile="dev")


def terminal(_: Path) -> None:
    example("pinfold-cli", "terminal_bench", PINFOLD, profile="dev")


def node(scratch: Path) -> None:
    table("Call", "MCP ms", "Node ms", "Ratio")
    in_node("bench.mjs", trees.repository(scratch, 100))


def in_node(script: str, workspace: Path) -> None:
    package = REPOSITORY / "packages/node"
    for step in (["ci"], ["run", "build"]):
        subprocess.run(["npm", "--silent", *step], cwd=package, check=True)
    command: list[str | Path] = ["node", package / script, workspace]
    subprocess.run(command, env=os.environ | {"PINFOLD_BINARY": PINFOLD}, check=True)
