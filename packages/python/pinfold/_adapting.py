"""What the adapters for agent frameworks share."""

from collections.abc import Mapping
from typing import Any

from ._options import Options, for_sandbox, settings
from ._sync import Toolbox
from ._values import Json, StrPath


def checked(workspace: StrPath, options: Mapping[str, Any]) -> Json:
    """The options of an adapter's sandbox. A wrong one raises now, and not in an agent's run."""
    settings(Options, workspace, for_sandbox(options))
    # A framework's own tools show the model all that a command prints, so no mask can help.
    return {**options, "placeholders": options.get("placeholders") is not False}


def exit_code_for(not_started: OSError) -> int:
    """What a shell would exit with."""
    return 127 if isinstance(not_started, FileNotFoundError) else 126


def definitions(toolbox: Toolbox) -> list[tuple[str, str, Json]]:
    """Each tool's name, description and schema."""
    if not isinstance(toolbox, Toolbox):
        raise TypeError(f"tools takes a pinfold.Toolbox, not {toolbox!r:.80}")
    return [(it["name"], it["description"], _nullable(it["inputSchema"])) for it in toolbox.tools()]


def _nullable(schema: Any) -> Any:
    """A strict schema requires every argument, so an optional one must take null, as tools do."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if "items" in schema:
        schema["items"] = _nullable(schema["items"])
    if "properties" in schema:
        required = schema.get("required", ())
        schema["properties"] = {
            name: _nullable(it) if name in required else _or_null(_nullable(it))
            for name, it in schema["properties"].items()
        }
    return schema


def _or_null(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return {"anyOf": [schema, {"type": "null"}], **notes}
