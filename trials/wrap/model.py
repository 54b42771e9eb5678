"""A scripted model on the Messages, Responses, Chat Completions and Gemini APIs.

It has an agent run `sh task.sh`, and replace "old" by "new" in notes.txt with its own edit tool.
"""

import json
import ssl
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

COMMAND = "sh task.sh"
DONE = "The task is done."
PATCH = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-old\n+new\n*** End Patch\n"
BLOCK = "notes.txt\n```\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE\n```\n"
RESULTS = ('"tool_result"', 'call_output"', '"role": "tool"', '"functionResponse"')


def script(tools: dict[str, Json], notes: str) -> list[tuple[str, Json | str]]:
    """The calls to make, in the words of whichever agent offers `tools`."""
    values: Json = {"command": COMMAND, "cmd": COMMAND, "description": "Run", "instruction": "Edit"}
    values |= dict.fromkeys(("file_path", "filePath", "path"), notes)
    values |= dict.fromkeys(("old_string", "oldString", "old_str"), "old")
    values |= dict.fromkeys(("new_string", "newString", "new_str"), "new")
    values |= {"edits": [{"oldText": "old", "newText": "new"}], "patchText": PATCH}
    calls: list[tuple[str, Json | str]] = []
    for names in (
        ("Bash", "bash", "exec_command", "run_shell_command"),
        ("Read", "read", "read_file", "view"),
        ("Edit", "edit", "replace", "apply_patch"),
    ):
        if name := next((it for it in names if it in tools), None):
            wanted = tools[name].get("properties")
            calls.append((name, {k: values[k] for k in wanted if k in values} if wanted else PATCH))
    if "exec_command" in tools and "apply_patch" not in tools:
        # Codex takes it as a command where it does not know the model.
        calls.append(("exec_command", {"cmd": f"apply_patch <<'END'\n{PATCH}END"}))
    return calls


def offered(body: Json) -> dict[str, Json]:
    """Each tool's name and schema."""
    tools = body.get("tools") or []
    tools = [it for tool in tools for it in tool.get("functionDeclarations", [tool])]
    tools = [tool.get("function") or tool.get("custom") or tool for tool in tools]
    schemas = ("input_schema", "parameters", "parametersJsonSchema")
    return {it.get("name"): next((it[key] for key in schemas if key in it), {}) for it in tools}


def messages(number: int, name: str | None, content: Json | str) -> Iterator[Json]:
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    if name:
        block: Json = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta: Json = {"type": "input_json_delta", "partial_json": json.dumps(content)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": content}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if name else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def responses(number: int, name: str | None, content: Json | str) -> Iterator[Json]:
    item: Json = {"id": f"item_{number}", "call_id": f"call_{number}", "name": name}
    if not name:
        text: Json = {"type": "output_text", "text": content, "annotations": []}
        item = {"id": item["id"], "type": "message", "role": "assistant", "content": [text]}
    elif isinstance(content, str):
        item |= {"type": "custom_tool_call", "input": content}
    else:
        item |= {"type": "function_call", "arguments": json.dumps(content)}
    response: Json = {"id": f"resp_{number}", "status": "completed", "output": [item]}
    response["usage"] = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.created", "response": {"id": response["id"]}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": response}


def chat(number: int, name: str | None, content: Json | str) -> Iterator[Json]:
    delta: Json = {"role": "assistant", "content": content}
    if name:
        function = {"name": name, "arguments": json.dumps(content)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [call]}
    chunk = {"id": f"chat_{number}", "object": "chat.completion.chunk", "model": "scripted"}
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if name else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    yield chunk | {"choices": [last], "usage": usage}


def gemini(_number: int, name: str | None, content: Json | str) -> Iterator[Json]:
    part = {"functionCall": {"name": name, "args": content}} if name else {"text": content}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    yield {"candidates": [candidate], "usageMetadata": usage}


APIS = {"/messages": messages, "/responses": responses, "/completions": chat, "Content": gemini}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Model"

    def do_GET(self) -> None:
        # On this status Codex gives up its WebSocket at once.
        self.answer(426 if self.headers["upgrade"] else 404, "application/json", "{}")

    def do_POST(self) -> None:
        sent = self.read()
        path = self.path.partition("?")[0]
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if self.server.key not in str(self.headers):
            return self.answer(401, "application/json", '{"error": {"message": "wrong key"}}')
        if not api:
            return self.answer(404, "application/json", "{}")
        body = json.loads(sent)
        self.server.requests.append(text := json.dumps(body))
        calls = script(offered(body), self.server.notes)
        made = sum(text.count(mark) for mark in RESULTS)
        name, content = calls[made] if made < len(calls) else (None, DONE)
        if "SEARCH/REPLACE" in text and not calls:
            content = BLOCK + DONE
        events = list(api(len(self.server.requests), name, content))
        if api is chat and not body.get("stream"):
            choice = {"index": 0, "message": events[0]["choices"][0]["delta"]}
            whole = events[1] | {"choices": [choice | {"finish_reason": "stop"}]}
            return self.answer(200, "application/json", json.dumps(whole))
        named = [(f"event: {it['type']}\n" if "type" in it else "", it) for it in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named)
        return self.answer(200, "text/event-stream", stream + "data: [DONE]\n\n" * (api is chat))

    def read(self) -> bytes:
        if length := self.headers["content-length"]:
            return self.rfile.read(int(length))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def answer(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


class Model(ThreadingHTTPServer):
    """Answers only to `key`, and keeps the text of each request."""

    def __init__(self, address: str, certificate: str, key: str):
        super().__init__((address, 443), Handler)
        self.key, self.notes = key, ""
        self.requests: list[str] = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """Agents hang up as they please."""
