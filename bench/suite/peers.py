"""The other sandboxes, each set up to write the workspace and reach no network."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

from .harness import REPOSITORY, Work

HOME = REPOSITORY / "target/bench-peers"


def bubblewrap(workspace: Path) -> list[str | Path]:
    isolation = ["--unshare-all", "--die-with-parent", "--new-session"]
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    return ["bwrap", *isolation, *mounts, "--bind", workspace, workspace]


def from_npm(scratch: Path) -> dict[str, list[str | Path]]:
    """sandbox-runtime and Codex, as prefixes of a command."""
    if not (HOME / "node_modules").exists():
        packages = ["@anthropic-ai/sandbox-runtime", "@openai/codex"]
        subprocess.run(["npm", "install", "--silent", "--prefix", HOME, *packages], check=True)
    settings = scratch / "srt.json"
    network: dict[str, list[str]] = {"allowedDomains": [], "deniedDomains": []}
    files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(json.dumps({"network": network, "filesystem": files}))
    (scratch / "codex").mkdir(exist_ok=True)
    os.environ["CODEX_HOME"] = str(scratch / "codex")
    codex = next(path for path in HOME.glob("node_modules/**/vendor/**/codex") if path.is_file())
    return {
        "sandbox-runtime": [HOME / "node_modules/.bin/srt", "-s", settings, "--"],
        "Codex": [codex, "sandbox", "-P", ":workspace", "--"],
    }


def from_pypi(workspace: Path, command: list[str]) -> dict[str, Work]:
    """sandlock and nono-py, which confine from inside the calling process."""
    if not (HOME / "python").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(HOME / "python")]
        subprocess.run([*pip, "sandlock", "nono-py"], check=True)
    sys.path.append(str(HOME / "python"))
    sandlock, nono = importlib.import_module("sandlock"), importlib.import_module("nono_py")

    system = [
        folder for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc") if Path(folder).exists()
    ]
    capabilities = nono.CapabilitySet()
    for folder in system:
        capabilities.allow_path(folder, nono.AccessMode.READ)
    capabilities.allow_path(str(workspace), nono.AccessMode.READ_WRITE)
    capabilities.block_network()

    def checked(name: str, exit_code: int) -> None:
        if exit_code != 0:
            raise SystemExit(f"{name} ended with status {exit_code}")

    def in_sandlock() -> None:
        sandbox = sandlock.Sandbox(fs_readable=system, fs_writable=[str(workspace)])
        checked("sandlock", sandbox.run(command).exit_code)

    def in_nono() -> None:
        checked("nono-py", nono.sandboxed_exec(capabilities, command).exit_code)

    return {"sandlock, in process": in_sandlock, "nono-py, in process": in_nono}
