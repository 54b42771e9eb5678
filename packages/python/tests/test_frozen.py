"""The names that programs rely on. `frozen.txt` only ever gains lines."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, is_typeddict

import pinfold
import pinfold.ray


def parameters(place: str, function: Any) -> Iterator[str]:
    """One line each, so that a new keyword changes no line that is there."""
    yield f"{place}()" + " is async" * inspect.iscoroutinefunction(function)
    given = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for position, it in enumerate(given):
        name = {it.KEYWORD_ONLY: it.name, it.VAR_KEYWORD: "**"}.get(it.kind)  # type: ignore[call-overload]
        default = "" if it.default is it.empty else f"={it.default!r}"
        yield f"{place}({name or f'{position}: {it.name}'}{default})"


def members(place: str, kind: Any) -> Iterator[str]:
    if is_typeddict(kind):
        yield from (f"{place}[{key}]" for key in kind.__annotations__)
        return
    own = [it for it in kind.__mro__ if it.__module__.startswith("pinfold")]
    for name in {name for it in own for name in (*vars(it), *inspect.get_annotations(it))}:
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and (name == "__init__" or not name.startswith("_")):
            yield from parameters(f"{place}.{name}", member)
        elif not name.startswith("_"):
            yield f"{place}.{name}"


def surface(module: ModuleType, prefix: str = "") -> Iterator[str]:
    for export in module.__all__:
        name, value = prefix + export, getattr(module, export)
        yield name
        if inspect.isfunction(value):
            yield from parameters(name, value)
        elif inspect.isclass(value):
            yield from members(name, value)


def test_no_name_is_dropped_or_changed_and_a_new_one_is_listed() -> None:
    frozen = set(Path(__file__).with_name("frozen.txt").read_text().splitlines())
    names = {*surface(pinfold), *surface(pinfold.ray, "ray.")}
    assert not frozen - names, "these are released, and must stay"
    assert not names - frozen, "add these to frozen.txt if they are for ever"
