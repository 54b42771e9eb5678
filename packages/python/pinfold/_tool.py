"""An application's own tools."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from . import _docstring
from ._schema import Field, record
from ._values import Json

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A typed function that a model can call. It runs in this process, outside the sandbox.

    The schema comes from its type hints, and the descriptions from its docstring. With
    `input_schema`, it gets the model's values as keywords, and must check them itself.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        input_schema: Json | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"custom_tools takes functions, not {function!r:.80}")
        if not isinstance(read_only, bool):
            raise TypeError(f"read_only must be bool, not {read_only!r:.80}")
        source = _source(function)
        docstring = inspect.getdoc(source) or ""
        self.function = function
        self.name: str = name or getattr(source, "__name__", type(source).__name__)
        self.description = description or _docstring.description(docstring)
        self.read_only = read_only
        self._read: Callable[[Json, str], Json] = lambda arguments, _: arguments
        if input_schema is None:
            try:
                input_schema, self._read = record(_parameters(function, docstring), dict)
            except (TypeError, NameError) as cause:
                raise TypeError(f"the tool {self.name}: {cause}") from None
        self.input_schema = input_schema

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<pinfold.Tool {self.name}>"

    def _invoke(self, arguments: Json) -> R:
        function: Callable[..., R] = self.function
        return function(**self._read(arguments, ""))


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, read_only: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **details: Any) -> Any:
    """Makes a `Tool`. Unless it is `read_only`, it asks in Create mode and is absent in Plan."""
    return functools.partial(Tool, **details) if function is None else Tool(function, **details)


def is_async(function: Callable[..., Any]) -> bool:
    source = _source(function)
    return any(map(inspect.iscoroutinefunction, (source, type(source).__call__)))


def _source(function: Callable[..., Any]) -> Callable[..., Any]:
    return _source(function.func) if isinstance(function, functools.partial) else function


def _parameters(function: Callable[..., Any], docstring: str) -> dict[str, Field]:
    source = inspect.unwrap(_source(function))
    annotated = source if inspect.isroutine(source) else type(source).__call__
    hints = typing.get_type_hints(annotated, include_extras=True)
    described = _docstring.parameters(docstring)
    # What the application bound is not the model's to change.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    fields = {}
    for name, it in inspect.signature(function).parameters.items():
        if name in bound:
            continue
        if it.kind not in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY):
            raise TypeError(f"{name} must be a parameter that can be passed by name")
        if name not in hints:
            raise TypeError(f"{name} needs a type hint")
        fields[name] = Field(hints[name], it.default is it.empty, described.get(name), it.default)
    return fields
