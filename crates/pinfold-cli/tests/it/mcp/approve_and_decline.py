"""Approves one call and declines another, then prints the protocol revision that was spoken."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


async def main(binary, lifecycle):
    questions = []

    async def answer(_context, params):
        questions.append(params.message)
        if "approved" in params.message:
            return ElicitResult(action="accept", content={})
        return ElicitResult(action="decline")

    server = StdioServerParameters(command=binary, args=["mcp", "--mode", "create"])
    async with Client(server, mode=lifecycle, elicitation_callback=answer) as client:
        written = await client.call_tool("write_file", {"path": "approved", "content": "text\n"})
        assert not written.is_error, written
        assert "+text" in questions[0], questions

        refused = await client.call_tool("bash", {"command": "ls && touch declined"})
        assert json.loads(refused.content[0].text)["reason"] == "user", refused
        assert "ls && touch declined" in questions[1], questions

        listed = await client.call_tool("bash", {"command": "ls"})
        assert json.loads(listed.content[0].text)["stdout"] == "approved\n", listed
        assert len(questions) == 2, questions
        print(client.session.protocol_version)


asyncio.run(main(*sys.argv[1:]))
