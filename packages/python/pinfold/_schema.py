"""From type hints to JSON Schema, and from a model's JSON back to those types."""

import dataclasses
import enum
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from ._values import Json, ToolError

SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number"}


class Shape(NamedTuple):
    schema: Json
    read: Callable[[Any, str], Any]
    """Checks and converts the value at a place, such as `edits[0].path`."""


class Field(NamedTuple):
    hint: Any
    is_required: bool
    description: str | None = None
    default: object = None


def shape(hint: Any, within: tuple[type, ...] = ()) -> Shape:
    """Null means absent, so no schema offers it. `within` lists the enclosing classes."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        inner = shape(arguments[0], within)
        note = " ".join(it for it in arguments[1:] if isinstance(it, str))
        return Shape(inner.schema | {"description": note}, inner.read) if note else inner
    if getattr(origin, "_name", None) in ("Required", "NotRequired"):
        return shape(arguments[0], within)
    if origin in (Union, UnionType):
        return _union(arguments, within)
    if origin is Literal:
        return _choice([(value, value) for value in arguments])
    if origin in (Any, object):
        return Shape({}, lambda value, _: value)
    if origin in SCALARS:
        return _scalar(origin, origin)
    if origin in (Path, PurePath):
        return _scalar(str, origin)
    if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
        item = shape(arguments[0] if arguments else Any, within)
        return _array(item, tuple if origin is tuple else list)
    if origin in (dict, Mapping) and arguments[:1] in ((), (str,)):
        return _mapping(shape(arguments[1] if arguments else Any, within))
    if isinstance(hint, enum.EnumMeta):
        members: list[enum.Enum] = list(hint)
        return _choice([(member.value, member) for member in members])
    if hint in within:
        raise TypeError(f"{hint.__name__} contains itself")
    if dataclasses.is_dataclass(origin) or hasattr(origin, "__required_keys__"):
        return record(_fields(origin), origin, (*within, hint))
    raise TypeError(f"{hint!r} has no JSON form")


def record(
    fields: Mapping[str, Field], build: Callable[..., Any], within: tuple[type, ...] = ()
) -> Shape:
    """An object with fixed keys, which become the keywords of `build`."""
    shapes, properties = {}, {}
    for name, field in fields.items():
        try:
            shapes[name] = shape(field.hint, within)
        except TypeError as cause:
            raise TypeError(f"{name}: {cause}") from None
        notes: Json = {"description": field.description} if field.description else {}
        if type(field.default) in SCALARS:
            notes["default"] = field.default
        properties[name] = notes | shapes[name].schema
    needed = [name for name, field in fields.items() if field.is_required]
    required = [name for name in needed if not _takes_none(fields[name].hint)]

    def read(value: Any, place: str) -> Any:
        _expect(isinstance(value, dict), value, place, "an object")
        prefix = f"{place}." if place else ""
        given = {key: item for key, item in value.items() if item is not None}
        for key in given.keys() - shapes.keys():
            raise _invalid(f"Unknown argument `{prefix}{key}`. Use: {', '.join(shapes)}.")
        for key in set(required) - given.keys():
            raise _invalid(f"The argument `{prefix}{key}` is required.")
        values = {key: shapes[key].read(item, prefix + key) for key, item in given.items()}
        return build(**dict.fromkeys(needed) | values)

    schema = {"type": "object", "properties": properties, "required": required}
    return Shape(schema | {"additionalProperties": False}, read)


def _fields(kind: Any) -> dict[str, Field]:
    try:
        hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except NameError as cause:
        raise TypeError(f"{kind.__name__}: {cause}") from None
    if not dataclasses.is_dataclass(kind):
        # With postponed annotations, `__required_keys__` misses the markers.
        marked = {"Required": True, "NotRequired": False}
        return {
            name: Field(
                hint,
                marked.get(getattr(get_origin(hint), "_name", ""), name in kind.__required_keys__),
            )
            for name, hint in hints.items()
        }
    return {
        it.name: Field(
            hints[it.name],
            it.default is dataclasses.MISSING and it.default_factory is dataclasses.MISSING,
            default=it.default,
        )
        for it in dataclasses.fields(kind)
        if it.init
    }


def _takes_none(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _takes_none(get_args(hint)[0])
    return get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)


def _scalar(kind: type, build: Callable[[Any], Any]) -> Shape:
    def read(value: Any, place: str) -> Any:
        is_whole = type(value) is int or (type(value) is float and value.is_integer())
        fits = type(value) is kind or (kind in (int, float) and is_whole)
        _expect(fits, value, place, f"of type {SCALARS[kind]}")
        return build(value)

    return Shape({"type": SCALARS[kind]}, read)


def _choice(choices: list[tuple[Any, Any]]) -> Shape:
    names = [name for name, _ in choices]
    kinds = {type(name) for name in names}
    if not kinds <= SCALARS.keys():
        raise TypeError(f"the choices {names!r} have no JSON form")

    def read(value: Any, place: str) -> Any:
        found = [it for name, it in choices if type(name) is type(value) and name == value]
        _expect(bool(found), value, place, f"one of {', '.join(map(repr, names))}")
        return found[0]

    typed = {"type": SCALARS[kinds.pop()]} if len(kinds) == 1 else {}
    return Shape({**typed, "enum": names}, read)


def _array(item: Shape, build: type) -> Shape:
    def read(value: Any, place: str) -> Any:
        _expect(isinstance(value, list), value, place, "an array")
        return build(item.read(it, f"{place}[{index}]") for index, it in enumerate(value))

    return Shape({"type": "array", "items": item.schema}, read)


def _mapping(item: Shape) -> Shape:
    def read(value: Any, place: str) -> Any:
        _expect(isinstance(value, dict), value, place, "an object")
        return {key: item.read(it, f"{place}.{key}") for key, it in value.items()}

    return Shape({"type": "object", "additionalProperties": item.schema or True}, read)


def _union(hints: tuple[Any, ...], within: tuple[type, ...]) -> Shape:
    shapes = [shape(hint, within) for hint in hints if hint is not NoneType]

    def read(value: Any, place: str) -> Any:
        if value is None and NoneType in hints:
            return None
        complaints = []
        for choice in shapes:
            try:
                return choice.read(value, place)
            except ToolError as complaint:
                complaints.append(complaint.message)
        raise _invalid(" Or: ".join(complaints))

    schemas = [choice.schema for choice in shapes]
    return Shape(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, read)


def _expect(holds: bool, value: object, place: str, wanted: str) -> None:
    if not holds:
        raise _invalid(f"The argument `{place}` must be {wanted}, not {value!r:.80}.")


def _invalid(message: str) -> ToolError:
    return ToolError("invalid_input", message)
