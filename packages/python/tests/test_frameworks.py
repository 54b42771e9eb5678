"""The adapters, with no model. `trials/frameworks` has the frameworks' own suites, and agents."""

import asyncio
import io
import json
from pathlib import Path

import pytest
from agents.sandbox import Manifest, errors
from agents.sandbox.entries import File
from agents.sandbox.snapshot import LocalSnapshot
from pinfold import Toolbox, deepagents, openai_agents, pydantic_ai
from pydantic_ai import ToolFailed, workspaces
from support import PNG

SECRET = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"
DATA = bytes(range(256)) * 1000


@pytest.fixture(autouse=True)
def files(workspace: Path) -> None:
    (workspace / ".env").write_text(f"STRIPE_SECRET_KEY={SECRET}\n")
    (workspace / "dot.png").write_bytes(PNG)


def test_deepagents(workspace: Path, canary: Path) -> None:
    with deepagents.PinfoldBackend(workspace) as backend:
        inside = str(workspace / "data")
        sent = backend.upload_files([(inside, DATA), (str(canary), b"x")])
        assert [it.error for it in sent] == [None, "permission_denied"]
        back = backend.download_files([inside, str(canary)])
        assert [(it.content, it.error) for it in back] == [
            (DATA, None),
            (None, "permission_denied"),
        ]

        shown = asyncio.run(backend.aexecute("cat .env")).output
        assert "STRIPE_SECRET_KEY=sk_live_" in shown and SECRET not in shown
        assert backend.execute("no-such-program").exit_code == 127
        assert backend.execute("sleep 1000", timeout=1).exit_code == 124
        assert backend.execute("head -c 17M /dev/zero").truncated
    assert (backend.execute("true").output, canary.read_text()) == (
        "Error: The sandbox is closed.",
        "canary",
    )
    with deepagents.PinfoldBackend(workspace, placeholders=False) as backend:
        assert SECRET in backend.execute("cat .env").output


def test_deepagents_keeps_its_own_files_in_the_private_tmp(workspace: Path) -> None:
    history = "/conversation_history/thread.md"
    with deepagents.PinfoldBackend(workspace) as backend:
        assert backend.write(history, "first\n").path == f"/tmp{history}"
        assert not asyncio.run(backend.aedit(history, "first", "second")).error
        assert backend.download_files([history])[0].content == b"second\n"
        assert "second" in backend.read(file_path=history).file_data["content"]
        assert backend.grep("second", "/conversation_history/").matches
        assert not backend.delete(history).error
        assert backend.download_files([history])[0].error == "file_not_found"
        assert backend.execute("echo \0").exit_code == 1


def test_pydantic_ai(workspace: Path, canary: Path) -> None:
    async def main() -> None:
        backend = pydantic_ai.PinfoldBackend(workspace)
        files = workspaces.Workspace(backend)
        await files.write_bytes("a/data", DATA)
        assert await files.read_bytes("a/data") == DATA
        shown = await files.read_text(".env")
        await files.write_text(".env", f"{shown}PORT=1\n")
        assert SECRET not in shown and ".env" in [it.name for it in await files.list_dir(".")]
        assert (workspace / ".env").read_text() == f"STRIPE_SECRET_KEY={SECRET}\nPORT=1\n"
        assert (await files.run(["no-such-program"])).exit_code == 127
        with pytest.raises(PermissionError):
            await files.read_bytes(str(canary))
        with pytest.raises(workspaces.WorkspaceTimeoutError):
            await files.run(["sleep", "1000"], timeout=0.1)
        with pytest.raises(workspaces.WorkspaceOutputLimitError):
            await files.run(["yes"])
        await backend.close()
        with pytest.raises(workspaces.WorkspaceUnavailableError):
            await files.run(["true"])

    asyncio.run(main())
    capability = pydantic_ai.PinfoldWorkspace(workspace)
    elsewhere = workspaces.WorkspaceRef(provider="pinfold", id=str(canary.parent))
    assert capability.get_workspace(None, ref=None)
    assert not capability.get_workspace(None, ref=elsewhere)


def test_openai_agents(workspace: Path, canary: Path) -> None:
    (workspace / "link").symlink_to(canary)
    client = openai_agents.PinfoldSandboxClient(workspace)

    async def main() -> None:
        manifest = Manifest(entries={"task.md": File(content=b"first")})
        async with await client.create(manifest=manifest) as session:
            await session.write(Path("task.md"), io.BytesIO(DATA))
            assert SECRET.encode() not in (await session.exec("cat .env")).stdout
            assert (await session.exec("no-such-program", shell=False)).exit_code == 127
            with pytest.raises(errors.InvalidManifestPathError):
                await session.read(canary)
            with pytest.raises(errors.WorkspaceArchiveReadError):
                await session.read(Path("link"))
            with pytest.raises(errors.ExecTimeoutError):
                await session.exec("sleep 1000", timeout=0.1)

            asking = await session.pty_exec_start("read a; exit $a", tty=True, yield_time_s=0)
            update = await session.pty_write_stdin(session_id=asking.process_id, chars="7\n")
            while update.exit_code is None:
                update = await session.pty_write_stdin(session_id=asking.process_id, chars="")
            assert update.exit_code == 7
        with pytest.raises(errors.ExecTransportError, match="closed"):
            await session.exec("true")

        saved = json.loads(json.dumps(client.serialize_session_state(session.state)))
        async with await client.resume(client.deserialize_session_state(saved)) as resumed:
            assert (await resumed.read(Path("task.md"))).read() == DATA
        await client.delete(resumed)

    asyncio.run(main())
    assert (workspace / "task.md").read_bytes() == DATA


def test_a_manifest_spares_the_work_in_a_draft(workspace: Path) -> None:
    client = openai_agents.PinfoldSandboxClient(workspace, draft="login")
    manifest = Manifest(entries={"todo.md": File(content=b"seed\n")})

    async def run(command: str) -> bytes:
        async with await client.create(manifest=manifest) as session:
            return (await session.exec(command)).stdout

    assert asyncio.run(run("cat todo.md; echo work > todo.md")) == b"seed\n"
    assert asyncio.run(run("cat todo.md")) == b"work\n"


def test_a_ref_resumes_one_sandbox_and_never_makes_its_draft_again(workspace: Path) -> None:
    ref = workspaces.WorkspaceRef(provider="pinfold", id=f"dropped:{workspace}")
    for options in ({}, {"draft": "dropped"}):
        capability = pydantic_ai.PinfoldWorkspace(workspace, **options)
        backend = capability.get_workspace(None, ref=ref)
        assert backend is capability.get_workspace(None, ref=ref)
        with pytest.raises(workspaces.WorkspaceUnavailableError):
            asyncio.run(backend.run(["true"]))


def test_an_archive_never_replaces_the_users_files(workspace: Path, tmp_path: Path) -> None:
    (workspace / ".env").unlink()
    client = openai_agents.PinfoldSandboxClient(workspace)
    archive = LocalSnapshot(id="saved", base_path=tmp_path / "archives")

    async def main() -> None:
        async with await client.create(snapshot=archive):
            pass
        (workspace / "note.txt").write_text("later")
        with pytest.raises(errors.WorkspaceStartError):
            await (await client.create(snapshot=archive)).start()

    asyncio.run(main())
    assert (workspace / "note.txt").read_text() == "later"


def test_tools_give_images_and_keep_optional_arguments_optional(toolbox: Toolbox) -> None:
    def named(tools: list, name: str = "read_file"):
        return next(it for it in tools if it.name == name)

    strict = named(openai_agents.tools(toolbox))
    schema = strict.params_json_schema
    assert strict.strict_json_schema and set(schema["required"]) == set(schema["properties"])
    assert {"type": "null"} in schema["properties"]["limit"]["anyOf"]
    arguments = dict.fromkeys(schema["properties"]) | {"path": "dot.png"}

    text, image = asyncio.run(strict.on_invoke_tool(None, json.dumps(arguments)))
    assert text.text and image.image_url.startswith("data:image/png;base64,iVBOR")
    assert named(deepagents.tools(toolbox)).invoke(arguments)[1]["mime_type"] == "image/png"
    read = named(pydantic_ai.tools(toolbox)).function
    assert asyncio.run(read(**arguments))[1].data == PNG
    with pytest.raises(ToolFailed, match="not_found"):
        asyncio.run(read(path="absent"))

    edit = {"old_string": "hello", "new_string": "bye", "replace_all": None}
    named(deepagents.tools(toolbox), "multi_edit").invoke({"path": "note.txt", "edits": [edit]})
    assert toolbox.read_bytes("note.txt") == b"bye\n"
