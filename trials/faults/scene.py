"""A throwaway workspace, home and temporary folder, which a part has to leave clean."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import processes
from .checks import PATIENCE, eventually, expect

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packages/python"))

import pinfold as pinfold  # noqa: E402


class Scene:
    def __init__(self, root: Path, backend: str, seed: int) -> None:
        self.root = root
        self.workspace, self.home, self.temporary = root / "workspace", root / "home", root / "tmp"
        self.backend = backend
        self.draw = random.Random(seed)

    @classmethod
    @contextmanager
    def set_up(cls, backend: str, seed: int) -> Iterator["Scene"]:
        with tempfile.TemporaryDirectory(prefix="pinfold-faults-", dir="/var/tmp") as root:
            scene = cls(Path(root), backend, seed)
            for folder in (scene.workspace, scene.home, scene.temporary):
                folder.mkdir()
            binary = os.environ["PINFOLD_BINARY"]
            os.environ.clear()
            os.environ.update(
                HOME=str(scene.home),
                TMPDIR=str(scene.temporary),
                PATH="/usr/local/bin:/usr/bin:/bin",
                PINFOLD_BINARY=binary,
            )
            try:
                yield scene
                scene.expect_nothing_left()
                expect(not scene.leftovers(), f"left behind: {scene.leftovers()}")
                expect(root not in Path("/proc/self/mountinfo").read_text(), "a mount is left")
            finally:
                processes.kill_all()

    def expect_nothing_left(self) -> None:
        """No process, and no temporary folder."""
        processes.expect_none_left()
        expect(not os.listdir(self.temporary), f"left in $TMPDIR: {os.listdir(self.temporary)}")

    def leftovers(self) -> list[Path]:
        return list(self.root.rglob(".pinfold-tmp-*"))

    def toolbox(self, **options: Any) -> pinfold.Toolbox:
        options["backend"] = self.backend
        return pinfold.Toolbox(workspace=self.workspace, session_exec=True, **options)

    def command(self, subcommand: str, *arguments: str) -> list[str]:
        return [str(pinfold.binary()), subcommand, f"--backend={self.backend}", *arguments]

    def run(self, command: Sequence[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Whatever else happens, it must end by itself and not crash."""
        ran = subprocess.run(
            command,
            cwd=self.workspace,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        expect(ran.returncode >= 0 and "panicked" not in ran.stderr, ran)
        return ran

    def succeed(self, subcommand: str, *arguments: str) -> str:
        ran = self.run(self.command(subcommand, *arguments))
        expect(ran.returncode == 0, ran)
        return ran.stdout


def expect_recovery(toolbox: pinfold.Toolbox) -> None:
    """A call may still meet the fault, but a later one has to work."""

    def attempt() -> str:
        return toolbox.call("bash", {"command": "echo well"}).text

    eventually(lambda: '"stdout":"well\\n"' in attempt(), lambda: f"no recovery: {attempt()}")
