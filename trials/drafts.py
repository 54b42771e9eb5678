"""Eight drafts of a published project build, test and serve port 3000 at once. They are then
applied one after another while the user edits, and no edit of either side may be lost.

    python3 trials/drafts.py target/release/pinfold [rust] [node] [python]

It needs Linux, git, Cargo and npm. It writes only in a temporary folder and in their caches.
"""

import itertools
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

DRAFTS = range(8)
BACKENDS = ("namespaces", "landlock")
PATIENCE = 300


@dataclass(frozen=True)
class Project:
    name: str
    fetch: str
    """Runs in an empty folder, and leaves the source in `project`."""
    install: str
    source: str
    """Every draft adds a constant to this file, and the user adds comments."""
    comment: str
    constant: str
    test: str
    proof: str
    server: tuple[str, str]
    """A file and its text. It answers with the draft's constant, whose number `@` stands for."""
    serve: str
    rebuilt: str | None = None
    """What `test` prints if it has had to make something again."""


PROJECTS = {
    "rust": Project(
        "fnv 1.0.7",
        """cargo new -q --vcs none fetcher; cd fetcher; cargo add -q fnv@=1.0.7
        cargo vendor -q; mv vendor/fnv ../project""",
        install="cargo add -q itoa@1; cargo build -q; mkdir examples",
        source="lib.rs",
        comment="//",
        constant='pub const D@: &str = "draft @";',
        test="cargo test --offline --lib",
        proof="test result: ok",
        server=(
            "examples/serve@.rs",
            """use std::io::Write;
            fn main() {
                let server = std::net::TcpListener::bind("127.0.0.1:3000").unwrap();
                println!("listening");
                server.accept().unwrap().0.write_all(fnv::D@.as_bytes()).unwrap();
            }""",
        ),
        serve="cargo run --offline -q --example serve@",
        rebuilt="Compiling",
    ),
    "node": Project(
        "semver-compare 1.0.0",
        "npm pack -s semver-compare@1.0.0; tar xf *.tgz; mv package project",
        install="npm install -s --no-audit",
        source="index.js",
        comment="//",
        constant="module.exports.D@ = 'draft @';",
        test="npm test",
        proof="# ok",
        server=(
            "serve@.js",
            """const server = require('net').createServer((client) => {
                client.end(require('.').D@);
                server.close();
            }).listen(3000, '127.0.0.1', () => console.log('listening'));""",
        ),
        serve="node serve@.js",
    ),
    "python": Project(
        "idna 3.10",
        """python3 -m pip download -q --no-deps --no-binary idna idna==3.10
        mkdir project; tar xf *.tar.gz -C project --strip-components 1 --no-same-owner""",
        install="python3 -m venv .venv; .venv/bin/pip install -q -e . pytest==8.3.4",
        source="idna/__init__.py",
        comment="#",
        constant="D@ = 'draft @'",
        test=".venv/bin/pytest -q tests/test_idna.py",
        proof=" passed",
        # From there, only the editable install leads to the package.
        server=(
            "tools/serve@.py",
            "import idna, socket; server = socket.create_server(('127.0.0.1', 3000))\n"
            "print('listening', flush=True); server.accept()[0].sendall(idna.D@.encode())",
        ),
        serve=".venv/bin/python tools/serve@.py",
    ),
}


def expect(holds: object, what: object) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")


def run(folder: Path, *command: str, stdin: str = "") -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    expect(done.returncode == 0, f"{command}\n{done.stdout[-3000:]}")
    return done.stdout


class Trial:
    """One project on one backend."""

    def __init__(self, binary: str, project: Project, backend: str, folder: Path) -> None:
        self.binary, self.project, self.backend, self.folder = binary, project, backend, folder
        self.source = folder / project.source

    def host(self, script: str) -> str:
        return run(self.folder, "bash", "-ec", script)

    def inside(self, number: int, script: str, *flags: str) -> list[str]:
        start = [self.binary, "exec", f"--backend={self.backend}", f"--draft=d{number}", *flags]
        return [*start, "--", "bash", "-ec", script.replace("@", str(number))]

    def set_up(self) -> None:
        mark = self.project.comment
        with self.source.open("a") as source:
            source.writelines(f"\n{mark} slot {number}\n{mark} end {number}" for number in DRAFTS)
            source.write("\n")
        self.host(
            f"""{self.project.install}; {self.project.test}; git init -q
            printf '%s\\n' target node_modules .venv __pycache__ .pytest_cache > .gitignore
            git config user.name User; git config user.email user@example.com
            git add -A; git commit -qm Import"""
        )

    def edit(self, number: int) -> None:
        project = self.project
        if project.rebuilt and self.backend == "namespaces":
            first = run(self.folder, *self.inside(number, project.test))
            expect(project.rebuilt not in first, f"the first build compiles: {first}")
        path, text = project.server
        script = f"""cat > {path}; read -r line <<'END'\n{project.constant}\nEND
            sed -i "s|^{project.comment} slot @$|${{line//&/\\\\&}}|" {project.source}
            git add -A; git commit -qm 'Draft @'"""
        run(self.folder, *self.inside(number, script), stdin=text.replace("@", str(number)))

    def serve_at_once(self) -> None:
        script = f"{self.project.test}; {self.project.serve}"
        with ExitStack() as stack:
            servers = []
            for number in DRAFTS:
                server = subprocess.Popen(
                    self.inside(number, script, "--publish=3000"),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                servers.append(stack.enter_context(server))
                stack.callback(server.kill)
            ports = [self.wait_for_port(server) for server in servers]
            for number, (server, port) in enumerate(zip(servers, ports, strict=True)):
                with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
                    answer = client.makefile().read()
                expect(answer == f"draft {number}", f"d{number} answers {answer!r}")
                expect(server.wait(PATIENCE) == 0, f"the server of d{number} fails")

    def wait_for_port(self, server: "subprocess.Popen[str]") -> int:
        printed = "".join(itertools.takewhile("listening\n".__ne__, server.stdout or []))
        ports = re.findall(r"http://localhost:(\d+)", printed)
        expect(ports and self.project.proof in printed and server.poll() is None, printed)
        return int(ports[0])

    def apply_while_editing(self) -> int:
        """Returns how many edits the user made."""
        done, saved = threading.Event(), list[str]()

        def edit() -> None:
            while not done.wait(random.uniform(0, 1)):
                saved.append(f"{self.project.comment} edit {len(saved)}\n")
                with self.source.open("a") as source:
                    source.write(saved[-1])

        user = threading.Thread(target=edit, daemon=True)
        user.start()
        for number in DRAFTS:
            run(self.folder, self.binary, "draft", "apply", "--yes", f"d{number}")
            run(self.folder, self.binary, "draft", "drop", f"d{number}")
        done.set()
        user.join()

        text = self.source.read_text()
        expect(saved and text.endswith("".join(saved)), f"an edit of the user's is lost: {text}")
        for number in DRAFTS:
            expect(self.project.constant.replace("@", str(number)) in text, f"d{number} is lost")
        subjects = ["Import", *(f"Draft {number}" for number in DRAFTS)]
        history = self.host("git log --reverse --format=%s; git status -s").splitlines()
        expect(history == [*subjects, f" M {self.project.source}"], history)
        expect(self.project.proof in self.host(self.project.test), "the merged project fails")
        return len(saved)


def main(binary: str, chosen: list[str], top: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(top / "state")
    for language in chosen or PROJECTS:
        project, folder = PROJECTS[language], top / language
        folder.mkdir()
        run(folder, "bash", "-ec", project.fetch)
        for backend in BACKENDS:
            run(folder, "cp", "-r", "project", backend)
            trial = Trial(binary, project, backend, folder / backend)
            trial.set_up()
            for number in DRAFTS:
                trial.edit(number)
            trial.serve_at_once()
            expect(not trial.host("git status -s"), "a draft has changed the workspace")
            edits = trial.apply_while_editing()
            print(f"ok      {project.name} on {backend}, with {edits} edits", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PROJECTS):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="trial-", dir="/var/tmp") as scratch:
        main(str(Path(sys.argv[1]).resolve()), sys.argv[2:], Path(scratch))
