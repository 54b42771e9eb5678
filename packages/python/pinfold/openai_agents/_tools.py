"""Pinfold's own tools."""

import copy
import functools

from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText, UserError

from .. import Toolbox, _adapting
from .._values import Json


def tools(toolbox: Toolbox) -> list[Tool]:
    """The toolbox's tools, for `Agent(tools=…)`."""
    return [_tool(toolbox, *definition) for definition in _adapting.definitions(toolbox)]


def _tool(toolbox: Toolbox, name: str, description: str, schema: Json) -> Tool:
    async def call(_: object, arguments: str) -> object:
        result = await toolbox.as_async().call(name, arguments)
        images = [ToolOutputImage(image_url=image.url) for image in result.images]
        return [ToolOutputText(text=result.text), *images] if images else result.text

    tool = functools.partial(FunctionTool, name, description, on_invoke_tool=call)
    try:
        return tool(copy.deepcopy(schema))
    except UserError:
        # A custom tool may take what no strict schema can say, such as a mapping.
        return tool(schema, strict_json_schema=False)
