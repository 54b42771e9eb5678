"""Answers the bridge's questions with the application's functions."""

import asyncio
import dataclasses
import enum
import inspect
import json
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ._tool import Tool, is_async
from ._values import Answer, Approval, Json, Result, ToolError, from_json

Approver = Callable[[Approval], Answer | bool]
AsyncApprover = Callable[[Approval], Answer | bool | Awaitable[Answer | bool]]

log = logging.getLogger("pinfold")


class Callbacks:
    def __init__(
        self, tools: Iterable[Callable[..., Any]], approver: AsyncApprover | None, on_event: Any
    ) -> None:
        if not isinstance(tools, Iterable):
            raise TypeError(f"custom_tools must be a list of functions, not {tools!r:.80}")
        for name, function in (("approver", approver), ("on_event", on_event)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r:.80}")
        self.tools: dict[str, Tool[..., Any]] = {}
        for given in tools:
            tool = given if isinstance(given, Tool) else Tool(given)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"custom_tools has two tools named {tool.name}")
        self.approver = approver
        self.on_event: Callable[[Json], object] | None = on_event

    def refuse_async(self, instead: str) -> None:
        functions = {f"the tool {name}": tool.function for name, tool in self.tools.items()}
        for name, it in {**functions, "approver": self.approver, "on_event": self.on_event}.items():
            if it is not None and is_async(it):
                raise TypeError(f"{name} is an async function, which needs {instead}")

    def described(self) -> Json:
        keys = ("name", "description", "input_schema", "read_only")
        return {
            "tools": [{key: getattr(tool, key) for key in keys} for tool in self.tools.values()],
            "approver": self.approver is not None,
            "events": self.on_event is not None,
        }

    def answer(self, question: Json) -> Json:
        """Lets only `KeyboardInterrupt` through."""
        try:
            return _reply(question, self._run(question))
        except KeyboardInterrupt:
            raise
        except BaseException as cause:
            return _failure(question, cause)

    async def answer_async(self, question: Json) -> Json:
        """A plain function runs on a thread, so that it cannot stall the loop."""
        function = self.tools[question["tool"]].function if "tool" in question else self.approver
        try:
            if function and is_async(function):
                value = self._run(question)
            else:
                value = await asyncio.to_thread(self._run, question)
            return _reply(question, await value if inspect.isawaitable(value) else value)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as cause:
            return _failure(question, cause)

    def _run(self, question: Json) -> Any:
        if "tool" in question:
            try:
                return self.tools[question["tool"]]._invoke(question["arguments"])
            except StopIteration as cause:
                # A future cannot carry it, and would never finish.
                raise RuntimeError("the tool raised StopIteration") from cause
        return self.approver and self.approver(from_json(Approval, question["approval"]))


def _reply(question: Json, value: object) -> Json:
    if "approval" in question:
        if isinstance(value, Answer):
            return {"answer": value.kind, "message": value.message and str(value.message)}
        return {"answer": "once" if value is True else "no"}
    if isinstance(value, Result):
        if value.is_error:
            return {"error": value.error_code, "message": value.json().get("message")}
        value = value.text
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    return {"text": value}


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if inspect.isawaitable(value) or isinstance(value, bytes | Iterable):
        raise TypeError(f"a tool cannot return {type(value).__name__}")
    return value.value if isinstance(value, enum.Enum) else str(value)


def _failure(question: Json, cause: BaseException) -> Json:
    if "approval" in question:
        if not isinstance(cause, asyncio.CancelledError):
            log.error("the approver failed, which means no", exc_info=cause)
        return {"answer": "no"}
    if isinstance(cause, ToolError):
        return {"error": str(cause.code), "message": str(cause.message)}
    log.debug("the tool %s failed", question["tool"], exc_info=cause)
    return {"error": "internal", "message": f"{type(cause).__name__}: {cause}"}
