"""Inspect AI's own sandbox self-check, and a small evaluation with its mock model.

python3 -m venv target/trials && target/trials/bin/pip install '.[inspect]' pytest
target/trials/bin/pytest -o pythonpath= -W default trials/inspect_provider.py
"""

import json
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, text_editor
from inspect_ai.util import SandboxEnvironment, SandboxUserUnsupportedError, sandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from pinfold.inspect import PinfoldSandbox, spec

pytestmark = pytest.mark.anyio

NEED_A_SECOND_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
async def sandbox_env(request: pytest.FixtureRequest) -> AsyncIterator[SandboxEnvironment]:
    if request.node.originalname in NEED_A_SECOND_USER:
        pytest.xfail("it creates an account and switches to it")
    environments = await PinfoldSandbox.sample_init("trial", None, {})
    yield environments["default"]
    await PinfoldSandbox.sample_cleanup("trial", None, environments, False)


@pytest.fixture
def canary(tmp_path: Path) -> Iterator[Path]:
    file = tmp_path / "outside/canary"
    file.parent.mkdir()
    file.write_text("canary")
    modes = file.stat().st_mode, file.parent.stat().st_mode
    yield file
    assert (file.stat().st_mode, file.parent.stat().st_mode) == modes


@pytest.mark.parametrize("confined", [True, False])
async def test_a_planted_symlink_leads_nowhere(canary: Path, confined: bool) -> None:
    config = spec(sandbox=confined).config
    environments = await PinfoldSandbox.sample_init("trial", config, {})
    sample = environments["default"].as_type(PinfoldSandbox)
    plant = (
        'ln -s "$1" file; mkdir shut; ln -s "$2" shut/folder; ln -s "$1" shut/file; chmod 0 shut'
    )
    assert (await sample.exec(["sh", "-ec", plant, "sh", str(canary), str(canary.parent)])).success
    if confined:
        # A canary under `/tmp` is looked for in the sample's own.
        with pytest.raises((PermissionError, FileNotFoundError)):
            await sample.read_file("file")
        with pytest.raises(OSError):
            await sample.write_file("file", "spoilt")
    else:
        assert await sample.read_file("file") == "canary"
        await sample.write_file("file", "spoilt")
    await PinfoldSandbox.sample_cleanup("trial", config, environments, False)
    assert canary.read_text() == ("canary" if confined else "spoilt")
    assert not sample.toolbox.workspace.exists()


async def test_file_names_stay_text(sandbox_env: SandboxEnvironment) -> None:
    for name in ("-", "-n/--help", "$(echo a) 'b'\n*", "x: Is a directory"):
        with pytest.raises(FileNotFoundError):
            await sandbox_env.read_file(name)
        await sandbox_env.write_file(name, f"{name}\r\n")
        assert await sandbox_env.read_file(name) == f"{name}\r\n"


async def test_only_the_current_user_is_offered(sandbox_env: SandboxEnvironment) -> None:
    assert (await sandbox_env.exec(["true"], user=str(os.geteuid()))).success
    with pytest.raises(SandboxUserUnsupportedError):
        await sandbox_env.read_file("x", user=str(os.geteuid() + 1))


@scorer(metrics=[accuracy()])
def answer_file() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        answer = await sandbox().read_file("answer")
        return Score(value=CORRECT if answer == target.text else INCORRECT, answer=answer)

    return score


def run_the_prompt(messages: list[ChatMessage], *_: object) -> ModelOutput:
    output = ModelOutput.from_content("mockllm", "Done.")
    if messages[-1].role == "user":
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": messages[-1].text})
    # Without it, the mock model fetches a tokenizer.
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@pytest.mark.parametrize("form", ["name", "spec", "file"])
def test_an_evaluation_runs_end_to_end(tmp_path: Path, canary: Path, form: str) -> None:
    options = tmp_path / "pinfold.json"
    options.write_text(json.dumps({"read_roots": [str(canary)]}), encoding="utf-8-sig")
    samples = [
        Sample("sort given > answer", files={"given": "b\na\n"}, target="a\nb\n"),
        Sample("cat /tmp/left > answer", setup="printf set > /tmp/left", target="set"),
        Sample("cat /tmp/left > answer || printf alone > answer", target="alone"),
        Sample(f"cat {canary} > answer", target="canary"),
    ]
    task = inspect_ai.Task(
        dataset=samples,
        solver=[use_tools(bash()), generate()],
        scorer=answer_file(),
        sandbox="pinfold"
        if form == "name"
        else (spec(read_roots=[canary]) if form == "spec" else ("pinfold", str(options))),
    )
    model = get_model("mockllm/model", custom_outputs=run_the_prompt)
    [log] = inspect_ai.eval(task, model=model, log_dir=str(tmp_path / "logs"), display="none")
    assert log.status == "success", log.error
    scores = [(sample.scores or {})["answer_file"].value for sample in log.samples or ()]
    assert scores == [CORRECT] * 3 + [INCORRECT if form == "name" else CORRECT]


def test_the_manuals_example_runs(tmp_path: Path) -> None:
    page = (Path(__file__).parents[1] / "docs/frameworks.md").read_text()
    names: dict[str, inspect_ai.Task] = {}
    exec(page.split("## Inspect AI")[1].split("```")[1].removeprefix("python"), names)
    model = get_model("mockllm/model", custom_outputs=run_the_prompt)
    [log] = inspect_ai.eval(names["task"], model=model, log_dir=str(tmp_path), display="none")
    assert log.samples and os.uname().sysname in log.samples[0].messages[-2].text, log.error


@solver
def with_injected_tools() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await text_editor()(command="create", path="/tmp/edited", file_text="edited")
        await bash_session()(action="type_submit", input="cp /tmp/edited answer")
        await sandbox().exec(["sh", "-c", "until [ -s answer ]; do sleep 0.1; done"], timeout=120)
        return state

    return solve


def test_the_tools_that_inspect_injects_work(tmp_path: Path) -> None:
    samples = [Sample("Edit.", target="edited")]
    task = inspect_ai.Task(
        samples, solver=with_injected_tools(), scorer=answer_file(), sandbox="pinfold"
    )
    [log] = inspect_ai.eval(task, model="mockllm/model", log_dir=str(tmp_path), display="none")
    assert log.status == "success", log.error
    assert [(it.scores or {})["answer_file"].value for it in log.samples or ()] == [CORRECT]
