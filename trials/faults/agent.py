"""A scripted model that keeps changing files, and what must hold of its work after any fault."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .checks import expect
from .scene import Scene

FILES = ["written", "patched-a", "patched-b"]
LINES = 2000
LAST_WORDS = "All done."


def version(number: int) -> str:
    return f"version {number}\n" * LINES


def step(number: int) -> tuple[str, dict[str, str]]:
    """Each call leaves its number behind."""
    if number % 3 == 0:
        return "bash", {"command": f"echo {number} >> log; seq 30000"}
    if number % 3 == 1:
        return "write_file", {"path": "written", "content": version(number)}
    hunks = "".join(f"*** Update File: {name}\n+{number}\n" for name in FILES[1:])
    return "apply_patch", {"patch": f"*** Begin Patch\n{hunks}*** End Patch"}


class Agent:
    """`pinfold run` in a scene, with a Chat Completions server on loopback."""

    def __init__(self, scene: Scene, port: int) -> None:
        self.scene = scene
        self.port = port
        self.calls_made = 0
        self.calls_left = 0
        self.last_request = ""
        self.asked = threading.Semaphore(0)
        self.reset()

    @classmethod
    @contextmanager
    def serving(cls, scene: Scene) -> Iterator["Agent"]:
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with suppress(ConnectionError):
                    reply = agent.answer(self.rfile.read(int(self.headers["Content-Length"])))
                    self.send_response(200)
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            agent = cls(scene, server.server_port)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield agent
            server.shutdown()

    def reset(self) -> None:
        """Puts the files as they are at the start, and forgets the history."""
        for name in FILES:
            (self.scene.workspace / name).write_text(version(0))
        (self.scene.workspace / "log").write_text("")
        for file in self.scene.workspace.glob(".pinfold/sessions/*.jsonl"):
            file.unlink()
        self.stored = b""

    def answer(self, request: bytes) -> bytes:
        self.last_request = request.decode(errors="replace")
        message: dict[str, Any] = {"role": "assistant", "content": LAST_WORDS}
        if self.calls_left > 0:
            self.calls_left -= 1
            self.calls_made += 1
            name, arguments = step(self.calls_made)
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"call_{self.calls_made}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        self.asked.release()
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        return json.dumps({"choices": [choice], "usage": usage}).encode()

    def command(self, calls: int) -> list[str]:
        """A turn of that many calls, in the stored session if there is one."""
        self.calls_left = calls
        self.asked = threading.Semaphore(0)
        model = ["--model=compatible/scripted", f"--base-url=http://127.0.0.1:{self.port}"]
        resume = [f"--resume={session}" for session in self.sessions()]
        flags = ["--mode=chug", "--json", "--no-stdin"]
        return self.scene.command("run", *model, *resume, *flags, "Go on.")

    def sessions(self) -> list[str]:
        return [file.stem for file in self.scene.workspace.glob(".pinfold/sessions/*.jsonl")]

    def check(self, printed: str) -> int:
        """No file is torn, no call ran twice or unrecorded, and nothing stored has been lost.

        `printed` is the events of the latest run. Returns the number of stored records.
        """
        records = self.records()
        blocks = [block for record in records for block in record.get("blocks", [])]
        stored = {
            "tool_start": {block["id"] for block in blocks if block["type"] == "call"},
            "tool_end": {record["call_id"] for record in records if record.get("type") == "result"},
        }
        events = [json.loads(line) for line in printed.split("\n")[:-1]]
        # A result that cannot be stored is still shown, and ends the turn.
        if any("history" in event.get("message", "").lower() for event in events):
            del stored["tool_end"]
        for event in events:
            if event["type"] in stored:
                expect(event["id"] in stored[event["type"]], f"shown and not stored: {event}")
        for number in self.numbers_left():
            expect(f"call_{number}" in stored["tool_start"], f"call {number} ran unrecorded")
        for session in self.sessions():
            self.scene.succeed("sessions", "show", session)
        return len(records)

    def records(self) -> list[dict[str, Any]]:
        files = list(self.scene.workspace.glob(".pinfold/sessions/*.jsonl"))
        expect(len(files) <= 1, f"more than one session: {files}")
        history = files[0].read_bytes() if files else b""
        expect(history.startswith(self.stored), "a stored record was lost or changed")
        self.stored = history[: history.rfind(b"\n") + 1]
        return [json.loads(line) for line in self.stored.splitlines()]

    def numbers_left(self) -> set[int]:
        written, *patched = ((self.scene.workspace / name).read_text() for name in FILES)
        number = int(written.split()[1])
        expect(written == version(number), "the written file is torn")
        expect(all(text.startswith(version(0)) for text in patched), "a patched file is torn")
        logs = [text.removeprefix(version(0)) for text in patched]
        logs.append((self.scene.workspace / "log").read_text())
        expect(all(len(log.split()) == len(set(log.split())) for log in logs), "a call ran twice")
        return {number, *map(int, " ".join(logs).split())} - {0}

    def finish(self) -> int:
        """With no fault in the way, the session resumes with all its calls, and its tools work."""
        ran = self.scene.run(self.command(calls=3))
        expect(ran.returncode == 0 and LAST_WORDS in ran.stdout, ran)
        expect('"is_error":true' not in ran.stdout, ran)
        for number in self.numbers_left():
            expect(f'"call_{number}"' in self.last_request, f"the model lost call {number}")
        return self.check(ran.stdout)
