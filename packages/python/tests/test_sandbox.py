"""Programs and files as bytes."""

import asyncio
import hashlib
import os
import socket
import sys
import urllib.request
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pinfold import AsyncSandbox, Error, Grant, Sandbox, TimeoutExpired, Toolbox
from support import Sleeper, wait_until

DATA = bytes(range(256)) * 20_000
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


@pytest.fixture
def sandbox(workspace: Path) -> Iterator[Sandbox]:
    with Sandbox(workspace) as opened:
        yield opened


def sh(script: str) -> list[str]:
    return ["/bin/sh", "-c", script]


def test_bytes_pass_uncapped_and_unmasked_on_a_toolbox_too(toolbox: Toolbox) -> None:
    toolbox.make_dir("a/b")
    script = 'cat; echo "$A ${PWD##*/}" > /dev/stderr; exit 3'
    ended = toolbox.exec(sh(script), stdin=DATA, env={"A": TOKEN}, cwd="a/b")
    assert (ended.exit_code, ended.stderr) == (3, f"{TOKEN} b\n".encode())
    assert ended.stdout == DATA
    assert toolbox.exec(["true"], stdin=DATA).exit_code == 0
    assert TOKEN not in toolbox.call("bash", {"command": f"echo {TOKEN}"}).text


def test_a_timeout_ends_every_descendant_even_in_a_flood(sandbox: Sandbox) -> None:
    sleeper = Sleeper()
    with pytest.raises(TimeoutExpired):
        sandbox.exec(sh(f"yes & {sleeper.command}"), timeout=0.2, on_output=lambda *_: None)
    assert sleeper.count() == 0


def test_an_exception_in_on_output_kills_the_program(sandbox: Sandbox) -> None:
    sleeper = Sleeper()

    def give_up(stream: str, data: bytes) -> None:
        sleeper.started()
        raise LookupError(stream, data)

    with pytest.raises(LookupError, match="'stderr', b'x'"):
        sandbox.exec(sh(f"printf x >&2; {sleeper.command}"), on_output=give_up)
    sleeper.ended()


def test_a_background_process_outlives_its_command_and_may_print(sandbox: Sandbox) -> None:
    job = "(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch survived) & echo started"
    assert sandbox.exec(sh(job)).stdout == b"started\n"
    sandbox.write_bytes("go", b"")
    wait_until((sandbox.workspace / "survived").exists, "the job has printed")


def test_a_program_that_cannot_start_says_why(sandbox: Sandbox) -> None:
    for start in (sandbox.exec, sandbox.spawn):
        for error, argv, cwd in (
            (FileNotFoundError, ["no-such-program"], None),
            (PermissionError, ["./note.txt"], None),
            (NotADirectoryError, ["true"], "absent"),
            (ValueError, [], None),
            (ValueError, ["echo", "\0"], None),
            (ValueError, ["echo", "\udcff"], None),
            (TypeError, "echo hello", None),
        ):
            with pytest.raises(error):
                start(argv, cwd=cwd)
    with pytest.raises(ValueError, match="cannot name a variable"):
        sandbox.exec(["true"], env={"A=B": "c"})
    with pytest.raises(ValueError, match="timeout"):
        sandbox.exec(["true"], timeout=float("nan"))


def test_a_process_is_driven_through_separate_streams(sandbox: Sandbox) -> None:
    with sandbox.spawn(sh("read a; echo $a; echo no >&2; cat; exit 4"), stdin=True) as process:
        assert process.stdin
        process.stdin.write(b"hi\n")
        process.stdin.flush()
        assert (process.stderr.readline(), process.stdout.readline()) == (b"no\n", b"hi\n")
        with pytest.raises(TimeoutError):
            process.wait(0.01)
        process.stdin.write(b"rest")
        process.stdin.close()
        assert (process.wait(), process.stdout.read()) == (4, b"rest")


def test_a_terminal_has_a_size_that_can_change(sandbox: Sandbox) -> None:
    with sandbox.spawn(sh("stty size; read a; stty size >&2"), pty=(100, 30)) as process:
        assert process.stdin and process.stdout.readline() == b"30 100\r\n"
        process.resize(50, 10)
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert (process.stdout.read().strip(), process.wait()) == (b"10 50", 0)


def test_a_stalled_reader_holds_the_program_back_and_loses_nothing(sandbox: Sandbox) -> None:
    sandbox.write_bytes("data", [DATA] * 4)
    with sandbox.spawn(["cat", "data"]) as slow, sandbox.spawn(["cat", "data"]) as unread:
        with pytest.raises(TimeoutError):
            slow.wait(0.3)
        assert (slow.stdout.read() == DATA * 4, slow.wait()) == (True, 0)
        unread.kill()
        assert unread.exit_code == 137


def test_a_kill_ends_every_descendant(sandbox: Sandbox) -> None:
    sleeper = Sleeper()
    with sandbox.spawn(sh(sleeper.command)):
        sleeper.started()
    assert sleeper.count() == 0


def test_files_are_those_of_commands_and_can_be_undone(sandbox: Sandbox) -> None:
    private = f"/tmp/{os.urandom(8).hex()}/file"
    for path in ("new/-a $(b)\n", private):
        sandbox.write_bytes(path, DATA)
        assert sandbox.read_bytes(path) == sandbox.exec(["cat", path]).stdout == DATA
        assert sandbox.read_bytes(path, limit=3) == DATA[:3]
        assert sandbox.list(Path(path).parent) == [sandbox.stat(path)]
    assert not os.path.exists(private)
    sandbox.remove("new", recursive=True)
    assert [(it.name, it.kind, it.size) for it in sandbox.list()] == [("note.txt", "file", 6)]
    assert sandbox.steps()[0].command == "remove new"
    sandbox.undo()
    assert sandbox.stat("new/-a $(b)\n").size == len(DATA)


def test_a_file_can_be_rewritten_from_itself(sandbox: Sandbox) -> None:
    sandbox.write_bytes("data", DATA)
    sandbox.write_bytes("data", (chunk.upper() for chunk in sandbox.read_chunks("data")))
    assert sandbox.read_bytes("data") == DATA.upper()


def test_only_a_throwaway_home_takes_files(workspace: Path, home: Path) -> None:
    with Sandbox(workspace) as sandbox, pytest.raises(PermissionError):
        sandbox.write_bytes(home / "file", b"x")
    with Sandbox(workspace, throwaway_home=True) as sandbox:
        sandbox.write_bytes(home / "file", b"x")
        assert sandbox.exec(sh("cat ~/file")).stdout == b"x"
    assert not (home / "file").exists()


def test_a_process_that_nobody_waits_for_is_let_go(sandbox: Sandbox) -> None:
    process = sandbox.spawn(["true"])
    forgotten = weakref.ref(process)
    with process.stdout, process.stderr:
        del process

    def is_collected() -> bool:
        with sandbox.spawn(["true"]):
            return not forgotten()

    wait_until(is_collected, "it has been collected")


def test_a_secret_is_lent_while_the_sandbox_runs(
    workspace: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    with Sandbox(workspace) as sandbox:
        assert sandbox.exec(["printenv", "MY_TOKEN"]).stdout == b""
        sandbox.grant(Grant("secret", "MY_TOKEN@example.test"))
        assert sandbox.exec(["printenv", "MY_TOKEN"]).stdout.strip() not in (b"", TOKEN.encode())


def test_a_write_to_what_the_host_runs_is_held(sandbox: Sandbox) -> None:
    sandbox.write_bytes(".envrc", b"echo held\n")
    assert sandbox.read_bytes(".envrc") == b"echo held\n"
    assert not (sandbox.workspace / ".envrc").exists()
    sandbox.accept(*sandbox.review())
    assert (sandbox.workspace / ".envrc").read_text() == "echo held\n"


def test_a_file_error_is_the_standard_one(sandbox: Sandbox) -> None:
    sandbox.exec(sh("mkfifo fifo; mkdir folder"))
    for error, act, path in (
        (FileNotFoundError, sandbox.read_bytes, "absent"),
        (FileNotFoundError, sandbox.remove, "absent"),
        (IsADirectoryError, sandbox.read_bytes, "folder"),
        (IsADirectoryError, sandbox.remove, "folder"),
        (NotADirectoryError, sandbox.list, "note.txt"),
        (NotADirectoryError, lambda it: sandbox.write_bytes(it, DATA), "note.txt/a"),
        (FileExistsError, sandbox.make_dir, "note.txt"),
        (OSError, sandbox.read_bytes, "fifo"),
        (OSError, sandbox.read_bytes, "a/" * 500_000),
    ):
        with pytest.raises(error) as raised:
            act(path)
        assert raised.value.filename == path
    for content in ("text", ["text"], 7):
        with pytest.raises(TypeError):
            sandbox.write_bytes("note.txt", content)
    assert sandbox.read_bytes("note.txt") == b"hello\n"


def test_a_path_outside_the_policy_is_refused_until_granted(sandbox: Sandbox, canary: Path) -> None:
    (sandbox.workspace / "link").symlink_to(canary)
    for path in (canary, "link", "../outside/canary"):
        for act in (sandbox.read_bytes, sandbox.stat, lambda it: sandbox.write_bytes(it, b"x")):
            with pytest.raises(PermissionError, match="outside"):
                act(path)
    assert sandbox.exec(["cat", canary]).stdout == b""
    sandbox.grant(Grant("read_root", canary.parent))
    assert sandbox.read_bytes("link") == sandbox.exec(["cat", canary]).stdout == b"canary"


def test_a_restriction_that_only_tools_obey_is_refused(workspace: Path) -> None:
    for kind in (Sandbox, AsyncSandbox):
        with pytest.raises(TypeError, match="deny_commands is for a Toolbox"):
            kind(workspace, deny_commands=["touch"])
    with Sandbox(workspace, read_only=True, mode=None) as sandbox:
        assert sandbox.exec(["touch", "new"]).exit_code == 1
        with pytest.raises(PermissionError):
            sandbox.write_bytes("note.txt", b"")
        assert sandbox.read_bytes("note.txt") == b"hello\n"


def test_closing_fails_what_runs_and_what_follows(sandbox: Sandbox) -> None:
    sleeper = Sleeper()
    with ThreadPoolExecutor(1) as pool, sandbox.spawn(["cat"], stdin=True) as process:
        running = pool.submit(sandbox.exec, sh(sleeper.command))
        sleeper.started()
        sandbox.close()
        for act in (running.result, process.wait, sandbox.list):
            with pytest.raises(Error, match="closed"):
                act()
    assert sleeper.count() == 0


def test_asyncio_has_the_same_and_cancelling_kills(workspace: Path) -> None:
    sleeper = Sleeper()

    async def main() -> None:
        async with AsyncSandbox(workspace) as sandbox:
            await sandbox.write_bytes("a", DATA)
            await sandbox.write_bytes("b", sandbox.read_chunks("a"))
            copies = await asyncio.gather(*(sandbox.exec(["cat", "b"]) for _ in range(4)))
            assert all(it.stdout == DATA for it in copies)

            async with await sandbox.spawn(sh("sha256sum; echo no >&2"), stdin=True) as process:
                assert process.stdin
                process.stdin.write(DATA)
                process.stdin.close()
                assert (await process.wait(), await process.stderr.read()) == (0, b"no\n")
                assert hashlib.sha256(DATA).hexdigest().encode() in await process.stdout.read()

            flood = sandbox.exec(sh(f"yes & {sleeper.command}"), on_output=lambda *_: None)
            task = asyncio.create_task(flood)
            await asyncio.to_thread(sleeper.started)
            task.cancel()
            await asyncio.to_thread(sleeper.ended)
            async with await sandbox.spawn(["yes"]) as unread:
                await unread.kill()
                assert unread.exit_code == 137

    asyncio.run(main())


def test_a_blocking_sandbox_serves_one_loop_after_another(sandbox: Sandbox) -> None:
    asyncio.run(sandbox.as_async().write_bytes("/tmp/shared", b"x"))
    assert asyncio.run(sandbox.as_async().exec(["cat", "/tmp/shared"])).stdout == b"x"


def test_a_port_is_published_while_its_server_runs(workspace: Path) -> None:
    serve = "import http.server as h, sys; h.test(h.SimpleHTTPRequestHandler, port=int(sys.argv[1]), bind='127.0.0.1')"  # noqa: E501
    python = Path(sys.executable).resolve()
    with Sandbox(workspace, read_roots=[sys.base_prefix]) as sandbox:
        # Another program may take the port between the probe and the call.
        for _ in range(20):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            with sandbox.spawn([python, "-uc", serve, str(port)]) as server:
                assert server.stdout.readline().startswith(b"Serving")
                try:
                    address = f"http://127.0.0.1:{sandbox.publish(port)}/note.txt"
                except ValueError:
                    continue
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    address
                ) as page:
                    assert page.read() == b"hello\n"
                return
    pytest.fail("no port was free")
