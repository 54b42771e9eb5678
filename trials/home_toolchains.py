"""Published Rust, Python and Node projects build and pass their tests in the default sandbox.

    python3 trials/home_toolchains.py target/debug/pinfold

It makes a home folder, copies this machine's rustup, pyenv and Node into it, and fetches the
projects and their dependencies there with cargo, pip, uv and npm. Then each is built and tested
with `pinfold exec` and no flags, so with no network. Started as root, it does all that as an
ordinary user. It needs about 2 GB in /var/tmp.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ORDINARY_ID = 54321
CACHES = ".cargo/registry .cache/pip .cache/uv .npm/_cacache"
# What the package clients may need in order to reach their registries from this machine.
INHERITED = ("PIP_INDEX_URL", "_PROXY", "_CERT", "_CERTS", "_CERT_FILE", "_CA_BUNDLE", "_CAINFO")


@dataclass(frozen=True)
class Project:
    name: str
    fetch: str
    """Runs outside the sandbox, in an empty folder, and leaves the source in `project`."""
    work: str
    proof: str


PROJECTS = (
    Project(
        "Rust, rustup: itertools 0.10.5",
        """cargo new -q --vcs none fetcher; cd fetcher; cargo add -q itertools@=0.10.5
           cargo vendor -q; mv vendor/itertools ../project; cd ../project; cargo fetch -q
           rm -r ~/.cargo/registry/src""",
        "cargo test --offline --test test_core --test tuples --test zip",
        "test result: ok",
    ),
    Project(
        "Python, pyenv and ~/.local/bin: toolz 1.0.0",
        """python -m pip install -q --user pytest
           python -m pip download -q --no-deps --no-binary toolz toolz==1.0.0
           tar xf toolz-1.0.0.tar.gz; mv toolz-1.0.0 project""",
        "type -P pytest | grep .local/bin; PYTHONPATH=. pytest -q toolz",
        " passed",
    ),
    Project(
        "Python, uv: idna 3.10",
        """python -m pip install -q --user uv
           python -m pip download -q --no-deps --no-binary idna idna==3.10
           tar xf idna-3.10.tar.gz; mv idna-3.10 project; cp -r project warm; cd warm
           uv venv -q; uv pip install -q . pytest==8.3.4""",
        "uv venv --offline; uv pip install --offline . pytest==8.3.4; .venv/bin/pytest -q",
        " passed",
    ),
    Project(
        "Node, nvm: minimist 1.2.8",
        """npm pack -s minimist@1.2.8; tar xf minimist-1.2.8.tgz; mv package project; cd project
           npm install -s --no-audit --ignore-scripts; rm -r node_modules""",
        "type -P node | grep .nvm; npm ci --offline --no-audit; npm run tests-only",
        "# ok",
    ),
)


def output_of(*command: str) -> Path:
    return Path(subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip())


def copy(source: Path, target: Path, *left_out: str) -> None:
    ignore = shutil.ignore_patterns(*left_out)
    shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)


def install_toolchains(home: Path) -> dict[str, str]:
    """Lays them out as their installers do, and returns the user's variables."""
    rust = output_of("rustc", "--print", "sysroot")
    copy(rust, home / ".rustup/toolchains" / rust.name, "doc", "src")
    (home / ".rustup/settings.toml").write_text(
        f'version = "12"\ndefault_toolchain = "{rust.name}"\n'
    )
    (home / ".cargo/bin").mkdir(parents=True)
    shutil.copy(output_of("which", "rustup"), home / ".cargo/bin/rustup")
    for proxy in ("cargo", "rustc", "rustdoc"):
        (home / ".cargo/bin" / proxy).symlink_to("rustup")

    python = output_of("pyenv", "prefix")
    copy(output_of("pyenv", "root"), home / ".pyenv", "versions", "shims", ".git", "plugins")
    own_python = home / ".pyenv/versions" / python.name
    copy(python, own_python, "site-packages", "test", "__pycache__")
    (home / ".pyenv/version").write_text(python.name)
    for script in (own_python / "bin").iterdir():
        if not script.name.startswith("python"):
            script.unlink()

    node = home / ".nvm/versions/node/current"
    copy(output_of("which", "npm").resolve().parents[1], node / "lib/node_modules/npm")
    (node / "bin").mkdir()
    shutil.copy(output_of("which", "node"), node / "bin/node")
    (node / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")

    own = [".cargo/bin", ".local/bin", ".pyenv/shims", ".pyenv/bin", str(node / "bin")]
    return {
        **{name: value for name, value in os.environ.items() if name.upper().endswith(INHERITED)},
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PATH": ":".join([*(str(home / folder) for folder in own), "/usr/bin", "/bin"]),
        # The copied interpreter was linked to find its library where the original lies.
        "LD_LIBRARY_PATH": str(own_python / "lib"),
        "UV_SYSTEM_CERTS": "1",
        "npm_config_update_notifier": "false",
    }


def main(binary: Path, top: Path) -> None:
    home = top / "home"
    variables = install_toolchains(home)
    pinfold = shutil.copy(binary, top / "pinfold")
    user = ORDINARY_ID if os.geteuid() == 0 else None
    if user:
        subprocess.run(["chown", "-hR", f"{user}:{user}", top], check=True)

    def run(script: str, folder: Path, *wrapper: str | Path) -> str:
        done = subprocess.run(
            [*wrapper, "bash", "-ec", script],
            cwd=folder,
            env=variables,
            user=user,
            group=user,
            extra_groups=[] if user else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"FAILED {script}\n{done.stdout[-6000:]}")
        return done.stdout

    run("pyenv rehash; python -m ensurepip; pyenv rehash; echo private > notes", home)
    for number, project in enumerate(PROJECTS):
        run(f"mkdir -p work/{number}; cd work/{number}; {project.fetch}", home)
        caches = f"find {CACHES} -printf '%p %s %T@\\n' 2>/dev/null | sort"
        before = run(caches, home)
        folder = home / f"work/{number}/project"
        run("test ! -e ~/notes", folder, pinfold, "exec", "--")
        printed = run(project.work, folder, pinfold, "exec", "--")
        proofs = [line for line in printed.splitlines() if project.proof in line]
        if not proofs or "pinfold:" in printed:
            sys.exit(f"FAILED {project.name}: no test ran, or there was a notice\n{printed}")
        if run(caches, home) != before:
            sys.exit(f"FAILED {project.name}: a cache on the host changed")
        print(f"ok     {project.name}: {proofs[0].strip()}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="pinfold-trial-", dir="/var/tmp") as scratch:
        main(Path(sys.argv[1]), Path(scratch))
