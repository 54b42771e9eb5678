import asyncio
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from pinfold import AsyncSession, Error, Event, Session, SessionOptions
from support import PNG, PRICE, REQUEST_USD, Messages, Reply, Sleeper, model_server, wait_until


@contextmanager
def model(*replies: Reply) -> Iterator[SessionOptions]:
    """Gives these replies, and then repeats the last message that it was sent."""
    left = list(replies)

    def script(messages: Messages) -> Reply:
        return left.pop(0) if left else str(messages[-1]["content"])

    with model_server(script) as url:
        yield {"model": "compatible/scripted", "base_url": url, "price": PRICE, "mode": "chug"}


def test_a_turn_calls_tools_with_approval_and_reports_its_cost(workspace: Path) -> None:
    def double(number: int) -> int:
        assert threading.current_thread() is threading.main_thread()
        return number * 2

    events: list[Event] = []
    with model(("double", {"number": 21})) as options:
        del options["mode"]
        with Session(
            workspace,
            custom_tools=[double],
            approver=lambda _: True,
            on_event=events.append,
            **options,
        ) as session:
            outcome = session.run("Go.")
            assert (session.status().requests, session.mode()) == (2, "create")
    assert (outcome.reason, outcome.text) == ("finished", "42")
    assert outcome.cost_usd == pytest.approx(2 * REQUEST_USD)
    assert {"user", "tool_start", "tool_end", "usage", "done"} <= {it["type"] for it in events}


def test_a_halted_session_goes_on_and_can_be_resumed(workspace: Path) -> None:
    with model() as options:
        with Session(workspace, **options) as session:
            session.set_max_cost(1e-6)
            assert session.run("Remember me.").reason == "budget"
            session.set_max_cost(1)
            assert session.run().text == "Remember me."
            assert session.compact().reason == "finished"
            spent = session.status().cost_usd
        options["resume"] = session.id
        with Session(workspace, **options) as resumed:
            assert resumed.status().cost_usd == spent != 0


def test_another_thread_steers_and_cancels(workspace: Path) -> None:
    sleeper = Sleeper()
    waits = ("bash", {"command": "touch waiting; until [ -e go ]; do sleep 0.01; done"})
    with (
        model(("bash", {"command": sleeper.command}), waits) as options,
        ThreadPoolExecutor(1) as pool,
        Session(workspace, **options) as session,
    ):
        assert not session.steer("Nobody listens.")
        turn = pool.submit(session.run, "Sleep.")
        sleeper.started()
        with pytest.raises(Error, match="a turn is running"):
            session.run("Again.")
        session.cancel()
        assert (turn.result().reason, sleeper.count()) == ("cancelled", 0)

        turn = pool.submit(session.run, "Wait.")
        wait_until((workspace / "waiting").exists, "the command waits")
        assert session.steer("One more thing.")
        (workspace / "go").touch()
        assert turn.result().text == "One more thing."


def test_ctrl_c_cancels_the_turn_and_the_next_one_is_clean(workspace: Path) -> None:
    sleeper, main = Sleeper(), threading.get_ident()

    def interrupt() -> None:
        sleeper.started()
        signal.pthread_kill(main, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with (
        model(("bash", {"command": sleeper.command})) as options,
        Session(workspace, **options) as it,
    ):
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            it.run("Sleep.")
        assert sleeper.count() == 0
        assert it.run("Awake?").text.endswith("Awake?")
    signal.signal(signal.SIGUSR1, previous)


def test_a_turn_whose_bridge_dies_raises(workspace: Path) -> None:
    def kill() -> None:
        session._connection._process.kill()

    with (
        model(("kill", {})) as options,
        Session(workspace, custom_tools=[kill], **options) as session,
    ):
        for _ in range(2):
            with pytest.raises(Error, match="signal 9"):
                session.run("Go.")


def test_a_session_needs_a_model(workspace: Path) -> None:
    with pytest.raises(ValueError, match="model"):
        Session(workspace)


def test_an_async_turn_is_cancelled_with_its_task(workspace: Path) -> None:
    sleeper = Sleeper()

    async def shout(text: str) -> str:
        return text.upper()

    async def main(options: SessionOptions) -> None:
        async with AsyncSession(workspace, custom_tools=[shout], **options) as session:
            turn = asyncio.create_task(session.run("Sleep."))
            await asyncio.to_thread(sleeper.started)
            turn.cancel()
            with pytest.raises(asyncio.CancelledError):
                await turn
            assert sleeper.count() == 0
            assert (await session.run("Shout.")).text == "HI"
            assert not (await session.status()).busy

    with model(("bash", {"command": sleeper.command}), ("shout", {"text": "hi"})) as options:
        asyncio.run(main(options))


def test_a_prompt_takes_images_and_the_model_can_change(workspace: Path) -> None:
    (workspace / "dot.png").write_bytes(PNG)
    with (
        model() as options,
        model_server(lambda messages: f"{len(messages)} messages") as other,
        Session(workspace, **options) as session,
    ):
        assert session.run(images=[workspace / "dot.png", PNG]).text.count("data:image/png") == 2
        with pytest.raises(ValueError, match="note.txt|no PNG"):
            session.run("Look.", images=[workspace / "note.txt"])
        session.set_model("compatible/other", base_url=other)
        assert (session.run("Go on.").text, session.status().model) == (
            "4 messages",
            "compatible/other",
        )
