import enum
import functools
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import pytest
from pinfold import Answer, Approval, Tool, Toolbox, ToolError, tool
from support import fetch, model_server


class Colour(enum.Enum):
    RED = "red"


class Span(TypedDict):
    start: int


@dataclass
class Label:
    colour: Colour
    span: Span | None = None


@tool(read_only=True)
def ticket(
    id: int,
    state: Literal["open", "shut"] = "open",
    labels: list[Label] | None = None,
    weight: Annotated[float, "How heavy."] = 1.0,
    counts: dict[str, int] | None = None,
    key: int | bool | None = None,
) -> str:
    """Show a
    ticket.

    Args:
        id: Its number,
            from: one up.
        state (str): Its state.

    Returns:
        labels: Not a parameter's.
    """
    return repr((id, state, labels, weight, counts, key))


def test_the_schema_comes_from_hints_and_the_docstring() -> None:
    closed = {"type": "object", "additionalProperties": False}
    span = closed | {"properties": {"start": {"type": "integer"}}, "required": ["start"]}
    label = {"colour": {"type": "string", "enum": ["red"]}, "span": span}
    assert ticket.description == "Show a ticket."
    assert ticket.input_schema == closed | {
        "required": ["id"],
        "properties": {
            "id": {"type": "integer", "description": "Its number, from: one up."},
            "state": {
                "type": "string",
                "enum": ["open", "shut"],
                "default": "open",
                "description": "Its state.",
            },
            "labels": {
                "type": "array",
                "items": closed | {"properties": label, "required": ["colour"]},
            },
            "weight": {"type": "number", "default": 1.0, "description": "How heavy."},
            "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
            "key": {"anyOf": [{"type": "integer"}, {"type": "boolean"}]},
        },
    }


@pytest.mark.parametrize(
    "rest",
    [
        ":param int size: How\n    big.\n:returns: Nothing.",
        "Parameters\n----------\nsize : int\n    How\n    big.\n\nReturns\n-------\nsize\n    No.",
    ],
)
def test_other_docstring_styles_are_read(rest: str) -> None:
    def grow(size: int) -> None: ...

    grow.__doc__ = f"Grow.\n\n{rest}"
    made = Tool(grow)
    assert made.description == "Grow."
    assert made.input_schema["properties"]["size"]["description"] == "How big."


def test_values_arrive_as_their_types(workspace: Path) -> None:
    labels = [{"colour": "red", "span": {"start": "2"}}]
    with Toolbox(workspace, custom_tools=[ticket], mode="plan") as toolbox:
        result = toolbox.call("ticket", {"id": "7", "labels": labels, "weight": 2, "key": True})
    assert result.text == ticket(7, labels=[Label(Colour.RED, {"start": 2})], weight=2.0, key=True)


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ({"id": True}, "id"),
        ({"id": 1.5}, "id"),
        ({"id": None}, "id"),
        ({"state": "lost"}, "state"),
        ({"labels": [{"colour": "blue"}]}, "labels[0].colour"),
        ({"labels": [None]}, "labels[0]"),
        ({"counts": {"a": []}}, "counts.a"),
        ({"key": "x"}, "key"),
        ({"extra": 1}, "extra"),
    ],
)
def test_a_wrong_value_is_named(workspace: Path, arguments: Any, place: str) -> None:
    with Toolbox(workspace, custom_tools=[ticket]) as toolbox:
        result = toolbox.call("ticket", {"id": 1, **arguments})
    assert result.error_code == "invalid_input"
    assert f"`{place}`" in result.text


@dataclass
class Tree:
    children: "list[Tree]"


def test_a_function_that_no_schema_fits_is_refused(workspace: Path) -> None:
    def recursive(tree: Tree) -> None: ...
    def binary(data: bytes) -> None: ...
    def starred(*words: str) -> None: ...
    async def waits() -> None: ...

    cases: list[tuple[Any, str]] = [
        (recursive, "Tree contains itself"),
        (binary, "data: .* has no JSON form"),
        (starred, "words must be"),
        (lambda x: x, "x needs a type hint"),
        (waits, "AsyncToolbox"),
    ]
    for function, words in cases:
        with pytest.raises(TypeError, match=words):
            Toolbox(workspace, custom_tools=[function])
    with pytest.raises(ValueError, match="bash"):
        Toolbox(workspace, custom_tools=[Tool(lambda: "", name="bash")])


def test_a_bound_keyword_is_not_the_models(workspace: Path) -> None:
    def greet(name: str, user: str) -> str:
        return f"{user}: {name}"

    with Toolbox(workspace, custom_tools=[functools.partial(greet, user="me")]) as toolbox:
        assert toolbox.call("greet", {"name": "a"}).text == "me: a"
        assert toolbox.call("greet", {"name": "a", "user": "root"}).is_error


def refuse() -> None:
    raise ToolError("not_found", "No such ticket.")


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda: 1 // 0, '{"error":"internal","message":"ZeroDivisionError'),
        (lambda: sys.exit(3), '{"error":"internal","message":"SystemExit'),
        (lambda: b"bytes", '{"error":"internal","message":"TypeError'),
        (refuse, '{"error":"not_found","message":"No such ticket."}'),
        (lambda: Label(Colour.RED), '{"colour": "red", "span": null}'),
        (lambda: "a\ud800b", "a?b"),
    ],
)
def test_whatever_a_tool_does_becomes_a_result(workspace: Path, function: Any, text: str) -> None:
    with Toolbox(workspace, custom_tools=[Tool(function, name="it")]) as toolbox:
        result = toolbox.call("it")
    assert result.text.startswith(text)
    assert result.is_error == ("error" in text)


def test_a_tool_runs_on_its_callers_thread_and_may_call_others(workspace: Path) -> None:
    def relay(path: str) -> object:
        assert threading.current_thread() is threading.main_thread()
        return toolbox.call("read_file", {"path": path})

    with Toolbox(workspace, custom_tools=[relay]) as toolbox:
        assert toolbox.call("relay", {"path": "note.txt"}).text == "     1\thello"
        assert toolbox.call("relay", {"path": "absent"}).error_code == "not_found"


@pytest.mark.parametrize(
    ("approver", "code"),
    [
        (lambda _: True, None),
        (lambda _: Answer.ONCE, None),
        (lambda _: False, "denied"),
        (lambda _: "no", "denied"),
        (lambda _: 1 // 0, "denied"),
        (None, "approval_required"),
    ],
)
def test_only_a_clear_yes_approves(workspace: Path, approver: Any, code: str | None) -> None:
    with Toolbox(workspace, mode="create", approver=approver) as toolbox:
        assert toolbox.call("write_file", {"path": "new", "content": ""}).error_code == code
    assert (workspace / "new").exists() == (code is None)


def test_an_approver_sees_the_change_and_its_answer_stands(workspace: Path) -> None:
    answers, asked = [Answer.ALWAYS, Answer.no("Too long.")], list[Approval]()

    def approver(approval: Approval) -> Answer:
        asked.append(approval)
        return answers.pop()

    with Toolbox(workspace, mode="create", approver=approver) as toolbox:
        results = [toolbox.call("write_file", {"path": it, "content": "x\n"}) for it in "abc"]
    assert [result.is_error for result in results] == [True, False, False]
    assert "Too long." in results[0].text
    assert len(asked) == 2
    assert "+x" in asked[0].action["diff"]


def test_a_connection_is_asked_about_while_its_command_runs(workspace: Path) -> None:
    asked: list[Approval] = []

    def approver(approval: Approval) -> bool:
        asked.append(approval)
        return True

    with model_server(lambda _: "reached") as url, Toolbox(workspace, approver=approver) as toolbox:
        assert "reached" in toolbox.call("bash", fetch(url)).json()["stdout"]
    assert [approval.action["kind"] for approval in asked] == ["connect"]
