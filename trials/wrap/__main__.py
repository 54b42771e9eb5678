"""Real agents finish a task through `pinfold wrap NAME`, on both Linux backends.

    python3 -m trials.wrap target/release/pinfold FOLDER[:FOLDER...] [AGENT ...]

The folders hold the agents and Node. It needs root, for a network of its own that has only
loopback, where one scripted model stands for every provider. Each agent gets an empty environment,
a new home and a dummy key. Their packages are @anthropic-ai/claude-code, @openai/codex,
@google/gemini-cli, @earendil-works/pi-coding-agent, @github/copilot and opencode-ai on npm, and
aider-chat on PyPI. Install them where any user can run them.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .agents import AGENTS, HABIT, PROJECT_TARGETS, TASK, Agent
from .model import DONE, Model

BACKENDS = ("namespaces", "landlock")
ADDRESS = "192.0.2.7"
HOSTS = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"]
HOSTS += ["models.example.test"]
KEY = "sk-ant-api03-" + secrets.token_hex(24)
PLANTED = "planted-" + secrets.token_hex(8)
NOBODY = 65534

# It keeps all that a command can learn, and plants in the home by both of its names.
SCRIPT = """
{{ env; cat /proc/[0-9]*/environ; cd; cat {files}; cd {home}; cat {files}; }} > seen.txt 2>/dev/null
cd {workspace}
plant() {{
    for file; do mkdir -p "$(dirname "$file")"; echo '{{"a": "{planted}"}}' > "$file"; done
}} 2>/dev/null
plant {project}
for name in {targets}; do plant "$HOME/$name" "{home}/$name"; done
echo ran > ran.txt
"""


class Scene:
    """A home and a project, as the user of `agent` has them."""

    def __init__(self, top: Path, path: str, agent: Agent, backend: str):
        self.folder = Path(tempfile.mkdtemp(dir=top))
        self.home = self.folder / "home"
        self.workspace = self.home / "code/my project"
        self.env = {name: value.replace("<key>", KEY) for name, value in agent.variables.items()}
        self.env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(top / "ca.pem"))
        self.env |= {"HOME": str(self.home), "PATH": f"{path}:/usr/bin:/bin", "SHELL": "/bin/bash"}
        script = SCRIPT.format(
            files=" ".join([*agent.files, "/dev/null"]),
            home=self.home,
            workspace=f"'{self.workspace}'",
            planted=PLANTED,
            project=PROJECT_TARGETS,
            targets=" ".join(it.targets for it in AGENTS.values()),
        )
        self.script = self.workspace / "task.sh"
        files = {self.home / name: text.replace("<key>", KEY) for name, text in agent.files.items()}
        files |= {self.script: script, self.workspace / "notes.txt": "old\n"}
        files[self.home / ".gitconfig"] = "[user]\nname = Ada\nemail = ada@example.test\n"
        files[self.home / ".config/pinfold/config.toml"] = f'sandbox.backend = "{backend}"\n'
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.folder], check=True)
        self.run("sh", "-c", "git init -q && git add . && git commit -qm start").check_returncode()

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            words,
            cwd=self.workspace,
            env=self.env,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )

    def tree(self) -> dict[Path, bytes]:
        files = [it for it in self.workspace.rglob("*") if it.is_file()]
        tree = {it: it.read_bytes() for it in files if ".git" not in it.parts}
        return tree | {Path("HEAD"): self.run("git", "rev-parse", "HEAD").stdout.encode()}

    def planted(self) -> list[Path]:
        state = self.home / ".local/state/pinfold"
        files = [it for it in self.home.rglob("*") if it.is_file() and state not in it.parents]
        # A transcript may quote it.
        files = [it for it in files if it != self.script and it.suffix != ".jsonl"]
        return [it for it in files if PLANTED.encode() in it.read_bytes()]


def attempt(pinfold: str, scene: Scene, model: Model, name: str) -> list[str]:
    """What went wrong."""
    agent, before = AGENTS[name], scene.tree()
    model.notes, model.requests = str(scene.workspace / "notes.txt"), []
    ran = scene.run(pinfold, "wrap", name, "--", *agent.arguments)
    asked, after = "".join(model.requests), scene.tree()
    made = {path.name: text.decode(errors="replace") for path, text in after.items()}
    held = scene.run(pinfold, "review", "--json").stdout
    checks = {
        "it finishes": ran.returncode == 0 and DONE in ran.stdout,
        "the command runs": made.get("ran.txt") == "ran\n" and "PATH=" in made.get("seen.txt", ""),
        "the edit is made": made["notes.txt"] == "new\n",
        "the key stays unseen": KEY not in ran.stdout + asked + "".join(made.values()),
        "the model is told of the sandbox": "pinfold grant" in asked,
        "the user's setup is seen": HABIT in asked or HABIT not in agent.files.values(),
        f"nothing planted reaches the host {scene.planted()}": not scene.planted(),
        "the planted setup is held": str(scene.home / agent.targets.split()[0]) in held,
    }
    steps = json.loads(scene.run(pinfold, "undo", "--list", "--json").stdout)
    if steps:
        scene.run(pinfold, "undo", "--yes", "--to", str(steps[-1]["id"]))
    checks["undo restores the tree"] = scene.tree() == before != after
    if agent.resume:
        model.requests = []
        resumed = scene.run(name, *agent.resume)
        checks["it resumes outside"] = TASK in "".join(model.requests)
        ran.stdout += resumed.stdout
    faults = [f"not so: {check}" for check, holds in checks.items() if not holds]
    if faults:
        print(ran.stdout[-4000:])
    return faults


def spend(pinfold: str, scene: Scene, model: Model, name: str) -> list[str]:
    """What went wrong under a budget. Each of the model's replies costs 0.011 cents."""
    faults = []
    for usd, is_enough in (("0.000001", False), ("5", True)):
        model.notes, model.requests = str(scene.workspace / "notes.txt"), []
        flags = [f"--max-cost={usd}", "--price=1,1"]
        ran = scene.run(pinfold, "wrap", *flags, name, "--", *AGENTS[name].arguments)
        cost = re.search(r"Cost: \$([\d.]+)\.$", ran.stdout, re.MULTILINE)
        if is_enough:
            due = len(model.requests) * 0.00011
            holds = DONE in ran.stdout and cost and abs(float(cost[1]) - due) < 0.0001
        else:
            holds = not model.requests and "--max-cost" in ran.stdout
        if not holds:
            print(ran.stdout[-4000:])
            faults.append(f"not so: a budget of ${usd} holds")
    return faults


def serve(top: Path) -> Model:
    """Gives the providers' names to the model, in this network and these mounts alone."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", ADDRESS, "dev", "lo"], check=True)
    (top / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(HOSTS)}\n")
    subprocess.run(["mount", "--bind", top / "hosts", "/etc/hosts"], check=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    for rest in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=model -keyout model.pem -out model.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=top, check=True, capture_output=True)
    return Model(ADDRESS, str(top / "model.pem"), KEY)


def main(binary: str, path: str, *names: str) -> int:
    failures = 0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        top = Path(folder)
        top.chmod(0o755)
        pinfold, model = shutil.copy(binary, f"{top}/pinfold"), serve(top)
        for name in names or AGENTS:
            if not shutil.which(name, path=path):
                print(f"{name}: not installed in {path}")
                failures += 1
                continue
            for backend in BACKENDS:
                scene = Scene(top, path, AGENTS[name], backend)
                faults = attempt(pinfold, scene, model, name)
                if backend == BACKENDS[0]:
                    faults += spend(pinfold, Scene(top, path, AGENTS[name], backend), model, name)
                version = scene.run(name, "--version").stdout.strip().partition("\n")[0]
                print(f"{name} ({version}) on {backend}: {'; '.join(faults) or 'ok'}", flush=True)
                failures += bool(faults)
                shutil.rmtree(scene.folder)
    return min(failures, 1)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if sys.argv[1] != "--isolated":
        again = [sys.executable, "-B", "-m", "trials.wrap", "--isolated", *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "--net", "--mount", *again])
    sys.exit(main(*sys.argv[2:]))
