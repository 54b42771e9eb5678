"""Follows an agent's turn through its events."""

import threading

from ._connection import Connection, Deliver, unwrap
from ._values import Error, Json, Outcome, from_json


class Turns:
    """Sends the running turn's messages to whoever waits for it, and others to `background`."""

    def __init__(self, background: Deliver) -> None:
        self._background = background
        # The reader takes only `_lock`, so it never waits for a write to the bridge.
        self._lock, self._sending = threading.RLock(), threading.RLock()
        self._deliver: Deliver | None = None
        self._unseen = 0
        """Messages that were sent but have not joined the conversation. They start a turn."""
        self._is_cancelled = False
        self._text: list[str] = []

    def begin(self, request: Json, deliver: Deliver, connection: Connection) -> None:
        connection.refuse_if_inherited()
        with self._sending:
            with self._lock:
                if self._deliver:
                    raise Error("a turn is running: wait for it, steer it or cancel it")
                self._deliver, self._is_cancelled, self._text = deliver, False, []
                self._unseen = int(_says_something(request))
            try:
                if ended := connection.send(request):
                    unwrap(ended)
            except BaseException:
                self._deliver = None
                raise

    def steer(self, request: Json, connection: Connection) -> bool:
        with self._sending:
            with self._lock:
                if not self._deliver or self._is_cancelled or not _says_something(request):
                    return False
                self._unseen += 1
            return connection.send(request) is None

    def cancel(self, connection: Connection) -> None:
        with self._sending:
            self._is_cancelled = True
            connection.send({"method": "interrupt"})

    def is_for(self, deliver: Deliver) -> bool:
        return self._deliver == deliver

    def sort(self, message: Json) -> None:
        with self._lock:
            deliver = self._deliver
            # A job can ask for a connection after the turn has ended.
            is_connection = message.get("approval", {}).get("action", {}).get("kind") == "connect"
            if deliver is None or is_connection or "withdrawn" in message:
                return self._background(message)
            if "error" in message:
                self._background(message)
                self._deliver = None
            deliver(message)
            if outcome := self._follow(message.get("event", {})):
                self._deliver = None
                deliver({"result": outcome})

    def _follow(self, event: Json) -> Outcome | None:
        kind = event.get("type")
        self._unseen -= kind == "user"
        if kind in ("user", "tool_start", "retry"):
            self._text = []
        elif kind == "text":
            self._text.append(event["text"])
        elif kind == "done":
            if self._unseen > 0 and not self._is_cancelled and event["reason"] != "error":
                return None
            text = "".join(self._text)
            return from_json(Outcome, {"message": None, **event, "text": text})
        return None


def _says_something(request: Json) -> bool:
    return bool(request.get("text", "").strip() or request.get("images"))
