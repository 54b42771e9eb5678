"""Drafts, by themselves and as the frameworks' snapshots, resumes and forks."""

import asyncio
import io
import json
import socket
import sys
from pathlib import Path

import pytest
from agents.sandbox import Manifest, errors
from agents.sandbox.entries import File
from pinfold import AsyncSandbox, Error, Sandbox, deepagents, pydantic_ai
from pinfold.openai_agents import DraftSnapshot, DraftSnapshotSpec, PinfoldSandboxClient
from pydantic_ai.workspaces import WorkspaceRef, WorkspaceUnavailableError

# Under Landlock, a draft is not at the workspace's path.
on_each_backend = pytest.mark.parametrize("backend", ["namespaces", "landlock"])


@on_each_backend
def test_a_draft_is_worked_in_applied_and_dropped(workspace: Path, backend: str) -> None:
    note = workspace / "note.txt"
    with Sandbox(workspace, draft="try", backend=backend) as inside, Sandbox(workspace) as outside:
        inside.write_bytes(note, b"draft\n")
        inside.write_bytes("new/build.sh", b"")
        assert [it.name for it in inside.list(workspace)] == ["new", "note.txt"]
        assert (inside.read_bytes(note), note.read_text()) == (b"draft\n", "hello\n")
        for path in (".", workspace, workspace.parent, inside.working_dir()):
            with pytest.raises(ValueError, match="cannot be removed"):
                inside.remove(path, recursive=True)
        assert [(it.name, it.changes, it.in_use) for it in outside.drafts()] == [("try", 2, True)]
        diff = inside.diff_draft()
        assert [(it.path, it.runs_later) for it in diff.files][0] == ("new/build.sh", True)
        assert "+draft" in diff.text and (inside.draft, outside.draft) == ("try", None)

        note.write_text("user\n")
        assert (inside.apply_draft().conflicts, note.read_text()) == (["note.txt"], "user\n")
        assert outside.apply_draft("try", paths=["new"]).changed == ["new/build.sh"]
        assert inside.update_draft().conflicts == ["note.txt"]
        assert b"<<<<<<<" in inside.read_bytes(note)
        inside.write_bytes(note, b"both\n")
        assert (inside.apply_draft().changed, note.read_text()) == (["note.txt"], "both\n")

        with pytest.raises(Error, match="in use"):
            outside.drop_draft("try")
        inside.close()
        outside.drop_draft("try")
        assert not outside.drafts()
        outside.restore_draft("try")
        assert outside.drafts()


def test_a_mistake_about_a_draft_is_named(workspace: Path) -> None:
    with pytest.raises(ValueError, match="no draft absent"):
        Sandbox(workspace, draft="absent", create_draft=False)
    with Sandbox(workspace) as sandbox:
        for act, cause in (
            (sandbox.apply_draft, "name a draft"),
            (lambda: sandbox.diff_draft("absent"), "no draft absent"),
            (lambda: sandbox.fork("../up"), "cannot name a draft"),
            (lambda: sandbox.apply_draft("absent", paths=[]), "one path or more"),
        ):
            with pytest.raises(ValueError, match=cause):
                act()
        assert not sandbox.drafts()


def test_two_drafts_publish_the_same_port(workspace: Path) -> None:
    serve = """import socket, sys
server = socket.create_server(("127.0.0.1", 3000))
print(flush=True)
server.accept()[0].sendall(sys.argv[1].encode())"""
    python, roots = Path(sys.executable).resolve(), [sys.base_prefix]

    async def main() -> None:
        async with (
            AsyncSandbox(workspace, draft="a", read_roots=roots) as a,
            AsyncSandbox(workspace, draft="b", read_roots=roots) as b,
            await a.spawn([python, "-c", serve, "a"]) as first,
            await b.spawn([python, "-c", serve, "b"]) as second,
        ):
            assert await first.stdout.readline() and await second.stdout.readline()
            ports = [await a.publish(3000), await b.publish(3000)]
            assert [it.ports for it in await a.drafts()] == [{3000: port} for port in ports]
            for port, name in zip(ports, (b"a", b"b"), strict=True):
                with socket.create_connection(("127.0.0.1", port)) as connection:
                    assert connection.recv(1) == name

    asyncio.run(main())


def test_deepagents_forks(workspace: Path) -> None:
    with deepagents.PinfoldBackend(workspace, draft="a") as first:
        first.execute("echo a >> note.txt")
        with first.fork("b") as second:
            assert second.execute("echo b >> note.txt; cat note.txt").output == "hello\na\nb\n"
        assert first.execute("cat note.txt").output == "hello\na\n"
    assert (workspace / "note.txt").read_text() == "hello\n"


def test_a_pydantic_ref_resumes_its_draft_and_never_leaves_one(workspace: Path) -> None:
    async def main() -> None:
        real = pydantic_ai.PinfoldWorkspace(workspace)
        fork = await real.backend.fork("a")
        await fork.write_bytes(f"{workspace}/note.txt", b"draft")
        await fork.close()
        resumed = real.get_workspace(None, ref=fork.ref)
        assert await resumed.read_bytes(f"{workspace}/note.txt") == b"draft"
        await resumed.close()

        pinned = pydantic_ai.PinfoldWorkspace(workspace, draft="b")
        assert not any(pinned.get_workspace(None, ref=it) for it in (real.backend.ref, fork.ref))
        assert not real.get_workspace(None, ref=WorkspaceRef(provider="pinfold", id="a:/other"))
        await (await real.backend.sandbox()).drop_draft("a")
        with pytest.raises(WorkspaceUnavailableError, match="no draft a"):
            await pydantic_ai.PinfoldBackend(workspace, ref=fork.ref).working_dir()
        await real.backend.close()

    asyncio.run(main())
    assert (workspace / "note.txt").read_text() == "hello\n"


@on_each_backend
def test_an_openai_snapshot_is_a_draft(workspace: Path, backend: str) -> None:
    client, task = PinfoldSandboxClient(workspace, backend=backend), Path("task.md")
    manifest = Manifest(entries={"task.md": File(content=b"start")})

    async def found_by(opening: object, *, and_write: bytes) -> bytes:
        async with await opening as session:
            found = (await session.read(task)).read()
            assert "task.md" in [Path(it.path).name for it in await session.ls(".")]
            await session.write(task, io.BytesIO(and_write))
        states.append(json.dumps(client.serialize_session_state(session.state)))
        return found

    def create(snapshot: object) -> object:
        return client.create(manifest=manifest, snapshot=snapshot)

    def resume_first() -> object:
        return client.resume(client.deserialize_session_state(json.loads(states[0])))

    async def main() -> None:
        assert await found_by(create(DraftSnapshot(id="a")), and_write=b"1") == b"start"
        assert await found_by(resume_first(), and_write=b"2") == b"1"
        assert await found_by(create(DraftSnapshotSpec(source="a")), and_write=b"fork") == b"2"
        assert await found_by(create(DraftSnapshot(id="a")), and_write=b"3") == b"2"
        async with AsyncSandbox(workspace) as sandbox:
            assert len(await sandbox.drafts()) == 2 and not (workspace / task).exists()
            await sandbox.apply_draft("a")
            await sandbox.drop_draft("a")
        with pytest.raises(errors.WorkspaceStartError, match="no draft a"):
            await (await resume_first()).start()

    states: list[str] = []
    asyncio.run(main())
    assert (workspace / task).read_bytes() == b"3"
