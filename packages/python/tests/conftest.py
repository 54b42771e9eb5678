import os
from collections.abc import Iterator
from pathlib import Path

import pinfold
import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
os.environ.setdefault("PINFOLD_BINARY", str(REPOSITORY / "target/debug/pinfold"))


@pytest.fixture(autouse=True)
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Keeps the real user's settings and records out of every test."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    folder = tmp_path / "workspace"
    folder.mkdir()
    (folder / "note.txt").write_text("hello\n")
    return folder


@pytest.fixture
def canary(tmp_path: Path) -> Path:
    """A file outside the workspace."""
    file = tmp_path / "outside/canary"
    file.parent.mkdir()
    file.write_text("canary")
    return file


@pytest.fixture
def toolbox(workspace: Path) -> Iterator[pinfold.Toolbox]:
    with pinfold.Toolbox(workspace=workspace, session_exec=True) as opened:
        yield opened
