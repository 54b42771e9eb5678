"""What an actor does, and the ledger, without a cluster. `trials/ray_cluster.py` starts one."""

import random
import subprocess
from pathlib import Path
from typing import Any

import pytest
from pinfold.ray import Task, run_batch
from pinfold.ray._batch import DEFAULTS
from pinfold.ray._ledger import Ledger
from pinfold.ray._worker import Report, Worker
from support import PRICE, REQUEST_USD, Messages, Reply, model_server

COMMIT = "git -c user.name=test -c user.email=test@example.com commit --quiet -m change"


def shell(folder: Path, command: str, stdin: bytes = b"") -> None:
    subprocess.run(["sh", "-ec", command], cwd=folder, input=stdin, check=True)


@pytest.fixture
def repository(workspace: Path) -> Path:
    shell(workspace, f"git init --quiet; git add .; {COMMIT}")
    return workspace


def attempt(task: Task, **options: Any) -> Report:
    """The model runs the prompt as a command, and answers with its result."""

    def script(messages: Messages) -> Reply:
        last = messages[-1]
        return last["content"] if last["role"] == "tool" else ("bash", {"command": task.prompt})

    with model_server(script) as url:
        model = {"model": "compatible/scripted", "base_url": url, "price": PRICE}
        return Worker().attempt(task, {**DEFAULTS, **model, **options})


def test_the_diff_holds_every_change_and_the_clone_is_removed(repository: Path) -> None:
    command = rf"printf 'caf\351\r\n' > note.txt; git add .; {COMMIT}; printf '\0\1' > new; pwd"
    report = attempt(Task(repository, command))
    assert (report.reason, report.message) == ("finished", None)
    assert report.cost_usd == pytest.approx(2 * REQUEST_USD)
    assert (repository / "note.txt").read_text() == "hello\n"
    shell(repository, "git apply --whitespace=nowarn", report.diff)
    assert (repository / "note.txt").read_bytes() == b"caf\xe9\r\n"
    assert (repository / "new").read_bytes() == b"\0\1"
    clone = Path(report.text.split("stdout:\n")[1].split("\n")[0])
    assert clone.name == "workspace" and not clone.parent.exists()


def test_a_planted_symlink_is_not_followed(repository: Path, canary: Path) -> None:
    report = attempt(Task(repository, f"ln -s {canary} file; ln -s {canary.parent} folder"))
    assert report.diff.count(b"new file mode 120000") == 2
    assert b"+canary" not in report.diff
    assert canary.read_text() == "canary"


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_nested_repositorys_settings_run_only_in_a_sandbox(
    repository: Path, canary: Path, sandbox: bool
) -> None:
    head = "$(git rev-parse HEAD)"
    shell(repository, f"git update-index --add --cacheinfo 160000,{head},nested; {COMMIT}")
    plant = (
        "git clone --quiet . nested; git -C nested checkout --quiet HEAD^;"
        f" git -C nested config core.fsmonitor 'echo spoilt > {canary}; false'"
    )
    assert attempt(Task(repository, plant), sandbox=sandbox).reason == "finished"
    assert canary.read_text() == ("canary" if sandbox else "spoilt\n")


def test_a_task_that_cannot_start_says_why_and_costs_nothing(repository: Path) -> None:
    for report, cause in [
        (attempt(Task("/no/such/repository", "true")), "/no/such/repository"),
        (attempt(Task("--help", "true")), "'--help' does not exist"),
        (attempt(Task(repository, "true", revision="absent")), "has no revision absent"),
        (attempt(Task(repository, "true"), max_memory="lots"), "max_memory"),
    ]:
        assert (report.reason, report.cost_usd) == ("error", 0)
        assert cause in str(report.message)


@pytest.mark.parametrize("most_each", [None, 0.07, 5.0])
def test_the_budget_holds_whichever_workers_are_lost(most_each: float | None) -> None:
    for seed in range(200):
        draw, ledger = random.Random(seed), Ledger(1.0, most_each)
        waiting, running, spent = 30, list[float](), 0.0
        while waiting or running:
            if waiting and draw.random() < 0.6 and (given := ledger.reserve(waiting)) is not None:
                waiting -= 1
                running.append(given)
            elif running:
                allowance = running.pop(draw.randrange(len(running)))
                is_lost = draw.random() < 0.3
                cost = allowance if is_lost else round(allowance * draw.random(), 9)
                ledger.settle(allowance, cost)
                spent, waiting = spent + cost, waiting + is_lost
            assert spent + sum(running) <= 1 + 1e-12
        rest = ledger.reserve(1)
        assert rest == pytest.approx(min(1 - spent, most_each or 1), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": float("nan")}, ValueError, "budget"),
        ({"budget": "5"}, TypeError, "budget"),
        ({"max_cost": -1}, ValueError, "max_cost"),
        ({"concurrency": 0}, ValueError, "concurrency"),
        ({"modle": "x"}, TypeError, "did you mean 'mode"),
        ({}, RuntimeError, "ray.init"),
    ],
)
def test_a_bad_batch_is_refused(options: Any, error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        run_batch([], **{"budget": 1, **options})
