"""What the tests and the trials share."""

import base64
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 120
# What each reply of the scripted model costs at this price.
PRICE, REQUEST_USD = (1, 10), 0.002
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
ENVELOPE = {"id": "chat", "object": "chat.completion", "created": 0, "model": "test"}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)

Messages = list[dict[str, Any]]
Reply = str | tuple[str, dict[str, Any]]
"""A text, or a tool and its arguments."""


def wait_until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.01)


class Sleeper:
    """A command that never ends, with a detached child, and that no other process looks like."""

    def __init__(self) -> None:
        self._seconds = str(10**6 + int.from_bytes(os.urandom(3), "big"))
        self.command = f"setsid sleep {self._seconds} & sleep {self._seconds}"

    def processes(self) -> list[Path]:
        found = []
        for name in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                if (
                    Path(f"/proc/{name}/cmdline").read_bytes()
                    == f"sleep\0{self._seconds}\0".encode()
                ):
                    found.append(Path("/proc", name))
        return found

    def count(self) -> int:
        return len(self.processes())

    def started(self) -> None:
        wait_until(lambda: self.count() == 2, "the command has started")

    def ended(self) -> None:
        wait_until(lambda: self.count() == 0, "the command has ended")


@contextmanager
def model_server(script: Callable[[Messages], Reply]) -> Iterator[str]:
    """Chat Completions on loopback. `script` gets each request's messages. Gives the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = script(request["messages"])
            message: dict[str, Any] = {"content": reply}
            if not isinstance(reply, str):
                function = {"name": reply[0], "arguments": json.dumps(reply[1])}
                call = {"id": os.urandom(4).hex(), "type": "function", "function": function}
                message = {"tool_calls": [call]}
            message["role"] = "assistant"
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            body = {**ENVELOPE, "choices": choices, "usage": USAGE}
            with suppress(ConnectionError):
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def fetch(url: str) -> dict[str, str]:
    """The arguments of a `bash` call that asks such a server, through the gate."""
    return {"command": f"curl -s --noproxy '' -d '{{\"messages\":[]}}' {url}"}


def snippets(page: Path, heading: str = "") -> list[str]:
    """The code on a page of the manual, or under one of its headings."""
    text = page.read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```\w+\n(.*?)```", text)


def with_model(snippet: str, url: str) -> str:
    """Puts `model_server` in the place of a hosted model."""
    scripted = f'model="compatible/scripted", base_url="{url}", price={PRICE}'
    return re.sub(r'model="anthropic/[^"]+"', scripted, snippet)
