"""Runs the official MCP conformance suite against Pinfold's server and its client.

usage: python3 trials/mcp_conformance.py BINARY

It needs npm and Node 22. The suite listens on every address, so it runs in a network namespace
that has only loopback. It reaches servers over HTTP alone and calls tools by names of its own, so
a relay passes its messages to `pinfold mcp`, with each such call replaced by one of a real tool.
"""

import base64
import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE, STDOUT

sys.path.append(str(Path(__file__).parents[1] / "packages/python/tests"))
from support import Reply, model_server  # noqa: E402

SUITE = "@modelcontextprotocol/conformance@0.1.16"
DOT = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"

# The others need prompts, resources, logging, completion, sampling, audio, OAuth, the server's
# own HTTP, or a tool with a schema or a form that the suite dictates.
SERVER_SCENARIOS = ["server-initialize", "ping", "tools-list"] + [
    f"tools-call-{it}" for it in ("simple-text", "image", "error", "with-progress", "elicitation")
]
REAL_CALLS = {
    "test_simple_text": ("read_file", {"path": "notes"}),
    "test_image_content": ("read_file", {"path": "dot.gif"}),
    "test_error_handling": ("read_file", {"path": "absent"}),
    "test_tool_with_progress": ("bash", {"command": "sleep 4.5"}),
    "test_elicitation": ("bash", {"command": "touch asked"}),
}
CLIENT_SCENARIOS: dict[str, Reply | None] = {
    "initialize": None,
    "tools_call": ("mcp__suite__add_numbers", {"a": 1, "b": 2}),
    "sse-retry": ("mcp__suite__test_reconnection", {}),
}


def relay(binary: str) -> tuple[subprocess.Popen[str], str]:
    """Serves one session. Its requests come one at a time."""
    flags = ["--mode", "create", "--allow-command", "sleep"]
    process = subprocess.Popen([binary, "mcp", *flags], stdin=PIPE, stdout=PIPE, text=True)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if message.get("method") == "tools/call":
                params = message["params"]
                params["name"], params["arguments"] = REAL_CALLS[params["name"]]
            print(json.dumps(message), file=process.stdin, flush=True)
            is_open = "method" in message and "id" in message
            self.send_response(200 if is_open else 202)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            while is_open:
                assert process.stdout
                line = process.stdout.readline()
                self.wfile.write(f"data: {line}\n".encode())
                is_open = "method" in json.loads(line)

        def do_GET(self) -> None:
            self.send_error(405)

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return process, f"http://127.0.0.1:{server.server_port}/mcp"


def client(binary: str, scenario: str, url: str) -> None:
    """The suite starts this. A scripted model makes the scenario's call."""
    call = CLIENT_SCENARIOS[scenario]
    settings = Path.home() / ".config/pinfold/config.toml"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(f"mcp_servers.suite.url = {json.dumps(url)}\n")
    with model_server(lambda said: call if call and len(said) == 2 else "Done.") as model:
        flags = ["--mode", "chug", "--model", "compatible/test", "--base-url", model]
        run = subprocess.run([binary, "run", "--json", "--no-stdin", *flags, "Go"], stdout=PIPE)
    events = [json.loads(line) for line in run.stdout.splitlines()]
    troubles = [it for it in events if it["type"] == "notice" or it.get("is_error")]
    sys.exit(str(troubles) if troubles else run.returncode)


def passes(suite: str, side: str, scenario: str, *arguments: str) -> bool:
    command = [suite, side, "--scenario", scenario, *arguments]
    run = subprocess.run(command, stdout=PIPE, stderr=STDOUT, text=True)
    tally = [line for line in run.stdout.splitlines() if line.startswith("Passed:")]
    print("FAILED" if run.returncode else "ok    ", side, scenario, *tally)
    print(run.stdout if run.returncode else "", end="")
    return run.returncode == 0


def isolated(binary: str, suite: str) -> None:
    set_flags, up = 0x8914, 0x1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH14x", b"lo", up))
    Path("notes").write_text("words\n")
    Path("dot.gif").write_bytes(base64.b64decode(DOT))
    outcomes = []
    for scenario in SERVER_SCENARIOS:
        process, url = relay(binary)
        outcomes.append(passes(suite, "server", scenario, "--url", url))
        process.communicate()
    for scenario in CLIENT_SCENARIOS:
        command = shlex.join([sys.executable, "-B", __file__, binary, "client", scenario])
        outcomes.append(passes(suite, "client", scenario, "--command", command))
    sys.exit(not all(outcomes))


def main(binary: str) -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", top, SUITE]
        subprocess.run(install, check=True)
        home, workspace = Path(top, "home"), Path(top, "workspace")
        home.mkdir()
        workspace.mkdir()
        unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
        again = [sys.executable, "-B", *map(os.path.abspath, [__file__, binary]), "isolated"]
        suite = f"{top}/node_modules/.bin/conformance"
        variables = {"PATH": os.environ["PATH"], "HOME": str(home)}
        sys.exit(subprocess.run([*unshare, *again, suite], cwd=workspace, env=variables).returncode)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [binary]:
            main(binary)
        case [binary, "isolated", suite]:
            isolated(binary, suite)
        case [binary, "client", scenario, url]:
            client(binary, scenario, url)
        case _:
            sys.exit(__doc__)
