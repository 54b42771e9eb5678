"""The `pinfold bridge` process, and the lines of JSON that go to and from it.

A thread reads its stdout and sorts messages into mailboxes. Python raises `KeyboardInterrupt` only
in the main thread, so Ctrl-C can never cost another caller a message.
"""

import atexit
import itertools
import json
import os
import socket
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ._binary import binary
from ._options import in_python_terms
from ._values import Error, Json

Deliver = Callable[[Json], None]

# How long the bridge gets to end its processes. Its helpers still do so after it is killed.
GRACE_SECONDS = 30
NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
).encode
_decode = json.JSONDecoder().raw_decode


def parse(line: bytes) -> Json:
    message: Json = _decode(line.decode())[0]
    return message


def unwrap(answer: Json, path: str | None = None) -> Any:
    """An answer's result, or its error as an exception."""
    if "result" in answer:
        return answer["result"]
    kind, message = answer["error"]["kind"], answer["error"]["message"]
    if kind == "invalid":
        raise ValueError(in_python_terms(message))
    if kind == "os":
        raise OSError(answer["error"]["errno"], message, path)
    raise Error(message)


def _raise_if_from_signal(cause: OSError) -> None:
    """A signal's handler may raise `TimeoutError`, which says nothing about the socket."""
    if cause.errno is None:
        raise cause


class Lines:
    """Unlike a buffered file it has no lock, which a fork could leave held."""

    def __init__(self, stream: socket.socket) -> None:
        self._receive = stream.recv
        self._rest = b""

    def next(self) -> bytes:
        """The next line, or nothing at the end. An interruption loses part of a line."""
        parts = []
        chunk, self._rest = self._rest, b""
        while not (end := chunk.find(b"\n") + 1):
            parts.append(chunk)
            try:
                chunk = self._receive(1 << 16)
            except OSError as cause:
                _raise_if_from_signal(cause)
                chunk = b""
            if not chunk:
                return b""
        self._rest = chunk[end:]
        return b"".join((*parts, chunk[:end]))


class Connection:
    """Safe to share between threads. `listener` gets the messages that no request waits for."""

    def __init__(self, listener: Deliver) -> None:
        self.questions: set[int] = set()
        """Those that still need a reply."""
        self._listener = listener
        self._ids = itertools.count(1)
        self._waiting: dict[int, Deliver] = {}
        self._sending, self._direct = threading.Lock(), threading.Lock()
        self._is_torn = self._is_closed = self._is_inherited = False
        self._end: Json | None = None
        self._has_ended = threading.Event()
        self._lent: socket.socket | None = None
        with _forking:
            self._start()
            _live.add(self)
        self._direct_lines = Lines(self._input)
        self._reader = threading.Thread(target=self._read, name="pinfold", daemon=True)
        self._reader.start()

    def _start(self) -> None:
        program = binary()
        self._input, stdin = socket.socketpair()
        self._output, stdout = socket.socketpair()
        for ours in (self._input, self._output):
            ours.setblocking(True)
        try:
            # In a session of its own, it gets none of the terminal's signals.
            self._process = subprocess.Popen(
                [program, "bridge"],
                stdin=stdin.fileno(),
                stdout=stdout.fileno(),
                start_new_session=True,
            )
        except OSError as cause:
            self._input.close()
            self._output.close()
            raise Error(f"cannot start {program}: {cause.strerror}") from cause
        finally:
            stdin.close()
            stdout.close()

    def send(self, message: Json, errors: str = "strict") -> Json | None:
        """Gives the answer at once to a message that is no JSON, or once the bridge has ended."""
        self.refuse_if_inherited()
        try:
            line = (encode(message) + "\n").encode(errors=errors)
        except (TypeError, ValueError, RecursionError) as cause:
            return {"error": {"kind": "invalid", "message": str(cause)}}
        with self._sending:
            # An interruption may have cut the last line short.
            line, self._is_torn = b"\n" + line if self._is_torn else line, True
            try:
                self._input.sendall(line, NO_SIGPIPE)
                self._is_torn = False
            except OSError as cause:
                _raise_if_from_signal(cause)
        return self._end

    def reply(self, question: int, value: Json) -> None:
        self.questions.discard(question)
        self.send({"method": "reply", "ask": question, "value": value}, errors="replace")

    @contextmanager
    def request(self, message: Json, deliver: Deliver) -> Iterator[None]:
        """Sends what concerns `message` to `deliver`. An exception in the block cancels it."""
        number = message["id"] = next(self._ids)
        self._waiting[number] = deliver
        try:
            if answer := self.send(message):
                deliver(answer)
            yield
        except BaseException:
            self.send({"method": "cancel", "call": number})
            raise
        finally:
            del self._waiting[number]

    def call_directly(self, message: Json) -> Json | None:
        """Reads a call's answer on this thread, or gives `None` while another thread does so.

        Waking the reader and being woken by it would add a good part of a quick call's time.
        """
        self.refuse_if_inherited()
        if self._direct.locked():
            return None
        with self._direct:
            number = message["id"] = next(self._ids)
            message["direct"] = True
            start = b'{"id":%d,' % number
            try:
                if answer := self.send(message):
                    return answer
                # Other lines are what is left of interrupted calls.
                while line := self._direct_lines.next():
                    if line.startswith(start):
                        return parse(line)
            except BaseException:
                self.send({"method": "cancel", "call": number})
                raise
        self._has_ended.wait()
        return self._end

    def lend_direct_stream(self) -> socket.socket:
        """A copy for an event loop, which must stop watching a descriptor before it is closed."""
        with _forking, self._sending:
            if self._end:
                unwrap(self._end)
            self._lent = self._input.dup()
        return self._lent

    def hang_up(self) -> None:
        """Tells the bridge to end."""
        if not self._is_inherited:
            self._is_closed = True
            with suppress(OSError):
                self._input.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns when the bridge and its processes are gone."""
        self.hang_up()
        if not self._is_inherited and threading.current_thread() is not self._reader:
            self._has_ended.wait(GRACE_SECONDS)
            self._process.kill()

    def _read(self) -> None:
        lines = Lines(self._output)
        try:
            while line := lines.next():
                self._sort(parse(line))
        except BaseException:
            self._process.kill()
            raise
        finally:
            self._finish(self._process.wait())

    def _sort(self, message: Json) -> None:
        if "ask" in message:
            self.questions.add(message["ask"])
        elif "withdrawn" in message:
            self.questions.discard(message["withdrawn"])
        number = message.get("id", message.get("call"))
        if deliver := self._waiting.get(number):  # type: ignore[arg-type]
            deliver(message)
        elif number is None and "id" not in message:
            self._listener(message)

    def _finish(self, status: int) -> None:
        if self._is_closed:
            error = {"kind": "closed", "message": "The toolbox is closed."}
        else:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            message = f"Pinfold's process ended with {how}, and so did its jobs. Open it again."
            error = {"kind": "failed", "message": message}
        self._end = {"error": error}
        self._has_ended.set()
        self.questions.clear()
        for deliver in (*self._waiting.copy().values(), self._listener):
            deliver(self._end)
        with self._direct, self._sending:
            self._input.close()
            self._output.close()

    def refuse_if_closed(self) -> None:
        self.refuse_if_inherited()
        if self._is_closed or self._end:
            raise self.broken()

    def broken(self) -> Error:
        """Why a stream broke off."""
        if self._is_closed:
            return Error("The sandbox is closed.")
        cut_off = "Pinfold's process has ended, or could not take another call."
        return Error(self._end["error"]["message"] if self._end else cut_off)

    def refuse_if_inherited(self) -> None:
        if self._is_inherited:
            raise Error("this toolbox belongs to the process that forked this one: open another")

    def _disown(self) -> None:
        """A forked child's copies of the sockets would keep the bridge alive after its owner."""
        self._is_inherited = True
        self._input.close()
        self._output.close()
        if self._lent:
            self._lent.close()
        self._process.returncode = 0


_live: "weakref.WeakSet[Connection]" = weakref.WeakSet()
_forking = threading.RLock()


def _after_fork() -> None:
    global _forking
    _forking = threading.RLock()
    for connection in _live:
        connection._disown()


os.register_at_fork(
    before=lambda: _forking.acquire(),
    after_in_parent=lambda: _forking.release(),
    after_in_child=_after_fork,
)


@atexit.register
def _close_all() -> None:
    """Nothing outlives the interpreter. They end side by side."""
    with _forking:
        connections = list(_live)
    for connection in connections:
        connection.hang_up()
    for connection in connections:
        connection.close()
