"""The programs that the extras run. `trials/inspect_provider.py` tests the provider on them."""

from typing import Any

from pinfold import Toolbox, _exec
from support import Sleeper, wait_until


def run(toolbox: Toolbox, script: str, **details: Any) -> _exec.Exit:
    request = _exec.request(["sh", "-c", script], **{"keep_bytes": 1 << 20, **details})
    return _exec.exit_from(toolbox._request(request))


def test_bytes_pass_unchanged_and_a_flood_keeps_its_end(toolbox: Toolbox) -> None:
    data = bytes(range(256)) * 1000
    assert run(toolbox, "cat; printf $A >&2; exit 3", stdin=data, env={"A": "b"})[:3] == (
        3,
        data,
        b"b",
    )
    assert run(toolbox, "seq 100000", stdin=data, keep_bytes=7).stdout == b"100000\n"


def test_a_timeout_ends_every_descendant_even_in_a_flood(toolbox: Toolbox) -> None:
    sleeper = Sleeper()
    assert run(toolbox, f"yes & {sleeper.command}", timeout=0.2).timed_out
    assert sleeper.count() == 0


def test_a_background_process_outlives_its_command_and_may_print(toolbox: Toolbox) -> None:
    job = "(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch survived) & echo started"
    assert run(toolbox, job).stdout == b"started\n"
    (toolbox.workspace / "go").touch()
    wait_until((toolbox.workspace / "survived").exists, "the job has printed")


def test_a_program_that_cannot_start_says_why(toolbox: Toolbox) -> None:
    assert run(toolbox, "true", cwd="absent").not_started == "bad_directory"
    for program, code in (("no-such-program", 127), ("./note.txt", 126)):
        assert (
            _exec.exit_from(toolbox._request(_exec.request([program], keep_bytes=0))).code == code
        )
