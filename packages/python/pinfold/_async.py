"""The asyncio forms."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from . import _handle
from ._async_sandbox import AsyncSandbox
from ._callbacks import AsyncApprover, Callbacks
from ._connection import unwrap
from ._direct import DirectAnswers
from ._handle import Arguments, Conversation, OnOutput, Pictures
from ._mailbox import AsyncMailbox
from ._options import Options, SessionOptions
from ._values import (
    Event,
    Job,
    Json,
    Mode,
    Outcome,
    Result,
    Status,
    StrPath,
    from_json,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncToolbox(AsyncSandbox):
    """`Toolbox` for asyncio. Open it with `async with` or `await`, and keep it on that loop.

    Cancelling a task cancels its call. Callbacks may be plain or async functions.
    """

    _direct: DirectAnswers | None = None

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        custom_tools: Iterable[Callable[..., Any]] = (),
        approver: AsyncApprover | None = None,
        on_event: Callable[[Event], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._prepare(workspace, Callbacks(custom_tools, approver, on_event), options)

    async def call(
        self, name: str, arguments: Arguments = None, *, on_output: OnOutput = None
    ) -> Result:
        """Calls a tool with a mapping or its JSON text. A failure is a result."""
        request = _handle.call(name, arguments, on_output)
        direct = self._direct
        # Live output has to arrive before the answer, so the two share one way.
        if on_output or not direct or direct.loop is not asyncio.get_running_loop():
            return _handle.result(await self._exchange(request, on_output))
        mailbox, request["direct"] = AsyncMailbox(), True
        with self._connection.request(request, mailbox.put):
            direct.waiting[request["id"]] = mailbox.put_from_loop
            try:
                return _handle.result(await self._opened().attend(mailbox))
            finally:
                del direct.waiting[request["id"]]

    async def tools(self) -> list[Json]:
        """The current mode's tools, each as `{name, description, inputSchema}`."""
        return list(await self._request({"method": "tools"}))

    async def openai_tools(self, api: Literal["chat", "responses"] = "chat") -> list[Any]:
        """The `tools` of a Chat Completions or a Responses request."""
        return _handle.for_openai(await self.tools(), api)

    async def anthropic_tools(self) -> list[Any]:
        """The `tools` of a Messages request."""
        return _handle.for_anthropic(await self.tools())

    async def mode(self) -> Mode:
        """The current mode."""
        mode: Mode = await self._request({"method": "mode"})
        return mode

    async def set_mode(self, mode: Mode) -> None:
        """Switches the mode. The next call obeys it."""
        await self._request(_handle.set_mode(mode))

    async def jobs(self) -> list[Job]:
        """The commands that were started with `background`, oldest first."""
        return [from_json(Job, job) for job in await self._request({"method": "jobs"})]

    def _after_opening(self) -> None:
        self._direct = DirectAnswers(self._connection)


class AsyncSession(AsyncToolbox, Conversation):
    """`Session` for asyncio."""

    if TYPE_CHECKING:

        def __init__(
            self,
            workspace: StrPath | None = None,
            *,
            custom_tools: Iterable[Callable[..., Any]] = (),
            approver: AsyncApprover | None = None,
            on_event: Callable[[Event], object] | None = None,
            **options: Unpack[SessionOptions],
        ) -> None: ...

    async def run(self, prompt: str = "", *, images: Pictures = ()) -> Outcome:
        """Runs a turn to its end. With no prompt, the model goes on."""
        return await self._turn(_handle.send(prompt, images))

    async def compact(self) -> Outcome:
        """Replaces the conversation by a summary."""
        return await self._turn({"method": "compact"})

    async def status(self) -> Status:
        """The model, the mode, and what has been used."""
        return from_json(Status, await self._request({"method": "status"}))

    async def set_max_cost(self, usd: float | None) -> None:
        """Sets, raises or lifts the budget. After a halt, `run()` goes on."""
        await self._request(_handle.set_max_cost(usd))

    async def set_model(self, model: str, *, base_url: str | None = None) -> None:
        """Sends later requests to another model, which gets the conversation so far."""
        await self._request(_handle.set_model(model, base_url))

    async def _turn(self, request: Json) -> Outcome:
        attendant, mailbox = self._opened(), AsyncMailbox()
        try:
            self._turns.begin(request, mailbox.put, self._connection)
            outcome: Outcome = unwrap(await attendant.attend(mailbox))
            return outcome
        finally:
            if self._turns.is_for(mailbox.put):
                self.cancel()
            while self._turns.is_for(mailbox.put):
                await mailbox.get()
