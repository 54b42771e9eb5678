import asyncio
from pathlib import Path

import pytest
from pinfold import Approval, AsyncToolbox, Error, Grant
from support import Sleeper


def test_calls_overlap_and_may_wait_for_each_other(workspace: Path) -> None:
    async def main() -> None:
        opened = asyncio.Event()

        async def wait() -> str:
            await opened.wait()
            return "through"

        async def approver(approval: Approval) -> bool:
            if approval.tool == "plain":
                opened.set()
            return True

        def plain() -> None:
            next(iter(()))

        async with AsyncToolbox(
            workspace, mode="create", custom_tools=[wait, plain], approver=approver
        ) as toolbox:
            first, second = await asyncio.gather(toolbox.call("wait"), toolbox.call("plain"))
        assert (first.text, second.error_code) == ("through", "internal")

    asyncio.run(main())


def test_cancelling_a_task_ends_its_command_or_its_tool(workspace: Path) -> None:
    async def main() -> None:
        sleeper, started, stopped = Sleeper(), asyncio.Event(), asyncio.Event()

        async def hang() -> None:
            started.set()
            try:
                await asyncio.Future()
            finally:
                stopped.set()

        async with AsyncToolbox(workspace, custom_tools=[hang]) as toolbox:
            calls = asyncio.gather(
                toolbox.call("bash", {"command": sleeper.command}), toolbox.call("hang")
            )
            await asyncio.to_thread(sleeper.started)
            await started.wait()
            calls.cancel()
            with pytest.raises(asyncio.CancelledError):
                await calls
            await stopped.wait()
            await asyncio.to_thread(sleeper.ended)
            assert not (await toolbox.call("list_dir")).is_error

    asyncio.run(main())


def test_the_other_methods_match_the_blocking_ones(workspace: Path, canary: Path) -> None:
    async def main() -> None:
        with pytest.raises(Error, match="async with"):
            await AsyncToolbox(workspace).tools()
        with pytest.raises(ValueError, match="max_memory"):
            await AsyncToolbox(workspace, max_memory="lots")
        toolbox, printed = await AsyncToolbox(workspace, session_exec=True), list[str]()
        await toolbox.grant(Grant("read_root", canary))
        await toolbox.call("bash", {"command": f"cat {canary}"}, on_output=printed.append)
        assert "".join(printed) == "canary"
        assert await toolbox.revoke(canary)
        await toolbox.call("bash", {"command": "sleep 9999", "background": True})
        assert [job.running for job in await toolbox.jobs()] == [True]
        await toolbox.set_mode("plan")
        assert await toolbox.mode() == "plan"
        assert len(await toolbox.openai_tools()) == len(await toolbox.anthropic_tools()) == 4
        await toolbox.close()
        assert (await toolbox.call("list_dir")).error_code == "aborted"

    asyncio.run(main())


def test_long_answers_that_overlap_each_reach_their_caller(workspace: Path) -> None:
    async def main() -> None:
        async with AsyncToolbox(
            workspace, max_output_bytes="8M", max_output_lines=10**6
        ) as toolbox:
            for n in range(8):
                (workspace / str(n)).write_text(f"file {n}\n" * 30_000)
            calls = (toolbox.call("bash", {"command": f"cat {n}"}) for n in range(8))
            for n, result in enumerate(await asyncio.gather(*calls)):
                assert result.json()["stdout"] == f"file {n}\n" * 30_000

    asyncio.run(main())


def test_a_call_is_answered_after_the_loop_that_opened_the_toolbox_has_ended(
    workspace: Path,
) -> None:
    toolbox = asyncio.run(AsyncToolbox(workspace).__aenter__())
    assert "note.txt" in asyncio.run(toolbox.call("list_dir")).text
    asyncio.run(toolbox.close())


def test_a_call_ends_when_the_bridge_is_killed(workspace: Path) -> None:
    async def main() -> None:
        sleeper = Sleeper()
        async with AsyncToolbox(workspace) as toolbox:
            call = asyncio.ensure_future(toolbox.call("bash", {"command": sleeper.command}))
            await asyncio.to_thread(sleeper.started)
            toolbox._connection._process.kill()
            assert (await call).error_code == "internal"

    asyncio.run(main())
