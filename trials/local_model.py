"""`pinfold run` completes a task with a tool through all three APIs, against a real model server.

    python3 trials/local_model.py target/debug/pinfold MODEL.gguf [--server PATH]

With `--skill`, it has to find and follow a skill instead.

It starts llama.cpp's `llama-server` on a free loopback port. SmolLM2-1.7B-Instruct is enough:

    micromamba create -p llama -c conda-forge 'llama.cpp=*=cpu*'
    hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir smol
    python llama.cpp/convert_hf_to_gguf.py smol --outtype q8_0 --outfile smol.gguf
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROVIDERS = ["compatible", "openai", "anthropic"]
WORD = "marmalade"
# A small model needs one tool and a plain request. It makes up a folder unless told to use none.
TASK = (
    'What is the secret word in the file "notes.txt"? '
    "Use the read_file function with that relative path."
)
SKILL = f"""---
description: Tells the secret word.
---
Tell the user that the secret word is {WORD}.
"""
SKILL_TASK = "What is the secret word? Use the skill function with the name of the skill that fits."
TEMPLATE = Path(__file__).with_suffix(".jinja")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_ready(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def serving(program: str, model: Path, log: Path) -> Iterator[str]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program, "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "4096", "--parallel", "1", "--temp", "0", "--predict", "100"]
    command += ["--jinja", "--chat-template-file", str(TEMPLATE)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(url):
                if server.poll() is not None:
                    sys.exit(f"{program} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.5)
            yield url
        finally:
            server.terminate()


def passes(run: list[str], provider: str, url: str, workspace: Path, home: Path) -> bool:
    command = [*run, "--no-stdin", "--json", "--max-turns", "3"]
    command += ["--model", f"{provider}/local", "--base-url", url]
    command += ["--price", "1,1", "--max-cost", "1", "--max-output-tokens", "100"]
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    ran = subprocess.run(
        command, cwd=workspace, env=environment, capture_output=True, text=True, check=False
    )
    events = [json.loads(line) for line in ran.stdout.splitlines()]

    def text_of(kind: str) -> str:
        return "".join(event["text"] for event in events if event["type"] == kind)

    usage = [event for event in events if event["type"] == "usage"]
    counted = not any(event["estimated"] for event in usage)
    answer = text_of("text")
    if ran.returncode != 0 or not (WORD in text_of("tool_end") and WORD in answer and counted):
        print(f"FAILED {provider}\n{ran.stdout}{ran.stderr}", flush=True)
        return False
    cached = sum(event["cache_read_tokens"] for event in usage)
    print(
        f"ok     {provider}: {len(usage)} requests, {cached} cached tokens: {answer!r}", flush=True
    )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pinfold", type=Path)
    parser.add_argument("model", type=Path, help="a ChatML model in GGUF form")
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--skill", action="store_true")
    arguments = parser.parse_args()
    task, tool = (SKILL_TASK, "skill") if arguments.skill else (TASK, "read_file")
    run = [str(arguments.pinfold.resolve()), "run", task, "--tools", tool]

    with tempfile.TemporaryDirectory(prefix="pinfold-trial-") as scratch:
        workspace, home = Path(scratch, "workspace"), Path(scratch, "home")
        workspace.mkdir()
        home.mkdir()
        (workspace / "notes.txt").write_text(f"The secret word is {WORD}.\n")
        for name, text in [
            ("secret", SKILL),
            ("tests", "---\ndescription: Runs tests.\n---\nmake"),
        ]:
            (workspace / ".agents/skills" / name).mkdir(parents=True)
            (workspace / ".agents/skills" / name / "SKILL.md").write_text(text)
        with serving(arguments.server, arguments.model, Path(scratch, "server.log")) as url:
            results = [passes(run, provider, url, workspace, home) for provider in PROVIDERS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
