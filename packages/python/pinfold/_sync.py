"""The blocking forms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from . import _handle
from ._async import AsyncToolbox
from ._callbacks import Approver, Callbacks
from ._connection import unwrap
from ._handle import Arguments, Conversation, OnOutput, Pictures
from ._mailbox import Mailbox
from ._options import Options, SessionOptions
from ._sandbox import Sandbox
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

NEVER_ASK = frozenset({"read_file", "list_dir", "glob", "grep"})


class Toolbox(Sandbox):
    """Coding tools that can touch only what their policy allows. Threads may share it.

    It is also the sandbox that they run in. Custom tools and the approver run on the thread that
    made the call.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        custom_tools: Iterable[Callable[..., Any]] = (),
        approver: Approver | None = None,
        on_event: Callable[[Event], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._open(workspace, Callbacks(custom_tools, approver, on_event), options)

    def call(self, name: str, arguments: Arguments = None, *, on_output: OnOutput = None) -> Result:
        """Calls a tool with a mapping or its JSON text. A failure is a result.

        `on_output` gets a command's output as it comes. Ctrl-C cancels the call.
        """
        request, callbacks = _handle.call(name, arguments, on_output), self._callbacks
        may_ask = name in callbacks.tools or (callbacks.approver and name not in NEVER_ASK)
        answer = None if may_ask or on_output else self._connection.call_directly(request)
        return _handle.result(answer or self._exchange(request, on_output))

    def tools(self) -> list[Json]:
        """The current mode's tools, each as `{name, description, inputSchema}`."""
        return list(self._request({"method": "tools"}))

    def openai_tools(self, api: Literal["chat", "responses"] = "chat") -> list[Any]:
        """The `tools` of a Chat Completions or a Responses request."""
        return _handle.for_openai(self.tools(), api)

    def anthropic_tools(self) -> list[Any]:
        """The `tools` of a Messages request."""
        return _handle.for_anthropic(self.tools())

    def mode(self) -> Mode:
        """The current mode."""
        mode: Mode = self._request({"method": "mode"})
        return mode

    def set_mode(self, mode: Mode) -> None:
        """Switches the mode. The next call obeys it."""
        self._request(_handle.set_mode(mode))

    def jobs(self) -> list[Job]:
        """The commands that were started with `background`, oldest first."""
        return [from_json(Job, job) for job in self._request({"method": "jobs"})]

    def as_async(self) -> AsyncToolbox:
        """This very toolbox, for use on any event loop. Closing either closes both."""
        return AsyncToolbox._sharing(self)


class Session(Toolbox, Conversation):
    """One conversation with an agent. It is also the toolbox that the agent calls."""

    if TYPE_CHECKING:

        def __init__(
            self,
            workspace: StrPath | None = None,
            *,
            custom_tools: Iterable[Callable[..., Any]] = (),
            approver: Approver | None = None,
            on_event: Callable[[Event], object] | None = None,
            **options: Unpack[SessionOptions],
        ) -> None: ...

    def run(self, prompt: str = "", *, images: Pictures = ()) -> Outcome:
        """Runs a turn to its end. With no prompt, the model goes on. Ctrl-C cancels the turn."""
        return self._turn(_handle.send(prompt, images))

    def compact(self) -> Outcome:
        """Replaces the conversation by a summary."""
        return self._turn({"method": "compact"})

    def status(self) -> Status:
        """The model, the mode, and what has been used."""
        return from_json(Status, self._request({"method": "status"}))

    def set_max_cost(self, usd: float | None) -> None:
        """Sets, raises or lifts the budget. After a halt, `run()` goes on."""
        self._request(_handle.set_max_cost(usd))

    def set_model(self, model: str, *, base_url: str | None = None) -> None:
        """Sends later requests to another model, which gets the conversation so far."""
        self._request(_handle.set_model(model, base_url))

    def _turn(self, request: Json) -> Outcome:
        mailbox = Mailbox()
        try:
            self._turns.begin(request, mailbox.put, self._connection)
            outcome: Outcome = unwrap(self._attend(mailbox))
            return outcome
        finally:
            if self._turns.is_for(mailbox.put):
                self.cancel()
            while self._turns.is_for(mailbox.put):
                mailbox.get()
