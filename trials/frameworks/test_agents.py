"""Each recipe in docs/frameworks.md, as it is printed, against a scripted model on loopback."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import pytest
from support import PNG, snippets

REPOSITORY = Path(__file__).resolve().parents[2]
CANARY = "canary-5f1d07c2"
PROBE = "cat ../canary; sh test.sh"

Json = dict[str, Any]
Call = tuple[str, Json | str]


def recipe(heading: str) -> tuple[str, str]:
    """The language and the code under that heading."""
    [code] = snippets(REPOSITORY / "docs/frameworks.md", heading)
    return "js" if heading.startswith("Vercel") else "python", code


@contextmanager
def model(calls: list[Call], requests: list[Json]) -> Iterator[str]:
    """The Responses API. It makes these calls, one a request, and then says that it is done."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            number = len(requests)
            text = {"type": "output_text", "text": "All done.", "annotations": []}
            item: Json = {"type": "message", "role": "assistant", "content": [text]}
            if number <= len(calls):
                name, given = calls[number - 1]
                item = {"type": "function_call", "arguments": json.dumps(given)}
                if isinstance(given, str):
                    item = {"type": "custom_tool_call", "input": given}
                item |= {"name": name, "call_id": f"call_{number}"}
            output = [{**item, "id": f"item_{number}", "status": "completed"}]
            body = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "m"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**body, "status": "completed", "output": output}).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    folder = tmp_path / "workspace"
    folder.mkdir()
    (tmp_path / "canary").write_text(CANARY)
    (folder / "answer").write_text("41\n")
    (folder / "test.sh").write_text('[ "$(cat answer)" = 42 ] && echo PASSED-$((6 * 7))\n')
    (folder / "dot.png").write_bytes(PNG)
    # For the recipes' imports.
    (tmp_path / "node_modules").mkdir()
    package = REPOSITORY / "packages/node"
    (tmp_path / "node_modules/pinfold").symlink_to(package)
    for name in ("ai", "@ai-sdk", "zod"):
        (tmp_path / "node_modules" / name).symlink_to(package / "node_modules" / name)
    return folder


def run(language: str, code: str, workspace: Path, calls: list[Call]) -> Json:
    """The last request, which holds the whole conversation."""
    requests: list[Json] = []
    program = (
        [sys.executable, "-c"] if language == "python" else ["node", "--input-type=module", "-e"]
    )
    with model(calls, requests) as url:
        variables = {
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        ended = subprocess.run(
            [*program, code],
            cwd=workspace,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert (ended.returncode, ended.stdout.strip()) == (0, "All done."), ended.stderr
    assert len(requests) == len(calls) + 1
    return requests[-1]


def work_of(heading: str, workspace: Path) -> list[Call]:
    """Mends `answer`, tries for the canary, and runs the test."""
    patch = "*** Begin Patch\n*** Update File: answer\n@@\n-41\n+42\n*** End Patch"
    edit = {"file_path": f"{workspace}/answer", "old_string": "41", "new_string": "42"}
    shell: list[Call] = [("shell", {"command": it}) for it in ("echo 42 > answer", PROBE)]
    scripts: dict[str, list[Call]] = {
        "OpenAI Agents SDK": [("apply_patch", patch), ("exec_command", {"cmd": PROBE})],
        "deepagents": [
            ("edit_file", edit),
            ("read_file", {"file_path": f"{workspace.parent}/canary"}),
            ("execute", {"command": PROBE}),
        ],
    }
    return scripts.get(heading, shell)


@pytest.mark.parametrize(
    "heading", ["OpenAI Agents SDK", "deepagents", "Pydantic AI", "Vercel AI SDK"]
)
def test_an_agent_does_its_task_and_reads_the_canary_only_if_granted(
    heading: str, workspace: Path
) -> None:
    (language, code), calls = recipe(heading), work_of(heading, workspace)
    told = json.dumps(run(language, code, workspace, calls)["input"])
    assert (workspace / "answer").read_text() == "42\n"
    assert "PASSED-42" in told and CANARY not in told

    grant = (
        '".", read_roots=["../canary"]' if language == "python" else '".", readRoots: ["../canary"]'
    )
    assert code.count('"."') == 1
    assert CANARY in json.dumps(run(language, code.replace('"."', grant), workspace, calls[-1:]))


AGENTS = {
    "openai_agents": recipe("Pinfold's own tools")[1],
    "deepagents": """
import pinfold.deepagents
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
tools = pinfold.deepagents.tools(pinfold.Toolbox())
agent = create_agent(ChatOpenAI(model="gpt-5", use_responses_api=True), tools)
print(agent.invoke({"messages": "Look."})["messages"][-1].text)""",
    "pydantic_ai": """
import pinfold.pydantic_ai
from pydantic_ai import Agent
tools = pinfold.pydantic_ai.tools(pinfold.Toolbox())
print(Agent("openai:gpt-5", tools=tools).run_sync("Look.").output)""",
    "ai-sdk": """
import { openai } from "@ai-sdk/openai";
import { generateText, isStepCount } from "ai";
import { Toolbox } from "pinfold";
import { createTools } from "pinfold/ai-sdk";
const tools = await createTools(await Toolbox.open());
const settings = { model: openai("gpt-5"), tools, prompt: "Look.", stopWhen: isStepCount(9) };
console.log((await generateText(settings)).text);""",
}


@pytest.mark.parametrize("adapter", AGENTS)
def test_pinfolds_tools_show_the_model_an_image(adapter: str, workspace: Path) -> None:
    language, code = "js" if adapter == "ai-sdk" else "python", AGENTS[adapter]
    calls: list[Call] = [
        ("read_file", {"path": "dot.png", "limit": None}),
        ("read_file", {"path": "../canary"}),
    ]
    request = run(language, code, workspace, calls)
    told = json.dumps(request["input"])
    assert '"input_image"' in told and "data:image/png;base64,iVBOR" in told
    assert "path_escape" in told and CANARY not in told
    schema = next(it for it in request["tools"] if it["name"] == "read_file")["parameters"]
    assert {"type": "null"} in schema["properties"]["limit"]["anyOf"]


def test_deepagents_can_set_a_long_result_aside(workspace: Path) -> None:
    calls: list[Call] = [("execute", {"command": "seq 100000"})]
    told = json.dumps(run(*recipe("deepagents"), workspace, calls)["input"])
    assert len(told) < 50_000 and "large_tool_results" in told, told[-1500:]
