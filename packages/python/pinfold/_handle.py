"""What the sync and async forms share: opening, and the shapes of requests."""

import os
import re
import weakref
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from ._callbacks import Callbacks
from ._connection import Connection, Deliver
from ._options import Options, SessionOptions, dollars, settings
from ._turn import Turns
from ._values import (
    Grant,
    HeldChange,
    Image,
    Json,
    Result,
    StrPath,
    Undone,
    failure,
    from_json,
    result_from,
)

Arguments = Mapping[str, Any] | str | None
OnOutput = Callable[[str], object] | None
Pictures = Sequence[Image | bytes | StrPath]

IMAGE_TYPES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}


class Handle:
    workspace: Path
    """Resolved through symlinks."""
    draft: str | None
    """The draft that it works in."""
    notices: list[str]
    """What the user should know about the settings, such as those ignored for lack of trust."""

    _options: ClassVar[type] = Options
    _endpoint: Json | None = None
    """Where streams connect, once one has."""
    _working_dir: Path | None = None

    def _prepare(
        self, workspace: StrPath | None, callbacks: Callbacks, options: Mapping[str, Any]
    ) -> None:
        self._callbacks = callbacks
        self._opening: Json = {
            "method": "open",
            "origin": "python",
            "options": settings(self._options, workspace, options),
            "read_files": bool(options.get("load_settings")),
            "read_variables": bool(options.get("load_settings")),
            "placeholders": bool(options.get("placeholders")),
            "resume_draft": options.get("create_draft") is False,
            **callbacks.described(),
        }
        if self._options is SessionOptions:
            self._opening["agent"] = {
                "instructions": options.get("instructions"),
                "history": options.get("history") is not False,
            }

    def _connect(self, background: Deliver) -> None:
        self._turns = Turns(background)
        self._connection = Connection(self._turns.sort)
        # Collection can happen on any thread, with any lock held, so it must not wait.
        weakref.finalize(self, self._connection.hang_up).atexit = False

    def _take_in(self, opened: Json) -> None:
        self.workspace, self.notices = Path(opened["workspace"]), opened["notices"]
        self.draft = opened["draft"]
        self._session_id: str = opened["session"]

    def _opened(self) -> object:
        """Raises if it is not open yet, as only the asyncio forms can be."""
        return None

    def __reduce__(self) -> NoReturn:
        raise TypeError("a toolbox cannot be copied or pickled: pass its options instead")


class Conversation(Handle):
    """What a session does without waiting, and so does alike in both forms."""

    _options = SessionOptions

    @property
    def id(self) -> str:
        """What `resume` takes."""
        self._opened()
        return self._session_id

    def steer(self, text: str, *, images: Pictures = ()) -> bool:
        """Adds a message to the running turn, and says whether there was one."""
        self._opened()
        return self._turns.steer(send(text, images), self._connection)

    def cancel(self) -> None:
        """Stops the running turn, its commands and its children. Background jobs go on."""
        self._opened()
        self._turns.cancel(self._connection)


def call(name: str, arguments: Arguments, on_output: OnOutput) -> Json:
    if not isinstance(name, str):
        raise TypeError(f"a tool's name must be str, not {name!r:.80}")
    return {"method": "call", "name": name, "arguments": arguments, "stream": bool(on_output)}


def result(answer: Json) -> Result:
    if "result" in answer:
        return result_from(answer["result"])
    kind, message = answer["error"]["kind"], answer["error"]["message"]
    if kind == "invalid":
        return failure("invalid_input", f"The arguments cannot be read: {message}.")
    return failure("aborted" if kind == "closed" else "internal", message)


def grant(given: Grant) -> Json:
    if not isinstance(given, Grant):
        raise TypeError(f"grant takes a pinfold.Grant, not {given!r:.80}")
    if given.kind not in ("read_root", "writable_root", "host", "secret", "remote", "publish"):
        kinds = "read_root, writable_root, host, secret, remote or publish"
        raise ValueError(f"a grant's kind is {kinds}, not {given.kind!r}")
    return {"method": "grant", "kind": given.kind, "target": given.target}


def set_mode(mode: str) -> Json:
    if mode not in ("plan", "create", "chug"):
        raise ValueError(f"mode must be plan, create or chug, not {mode!r:.80}")
    return {"method": "mode", "mode": mode}


def decide(action: str, change: HeldChange) -> Json:
    if not isinstance(change, HeldChange):
        raise TypeError(f"pass a change that review() gave, not {change!r:.80}")
    return {"method": "review", "action": action, "path": change.path, "diff": change.diff}


def timeline(action: str, **details: object) -> Json:
    return {"method": "timeline", "action": action, **details}


def undo(paths: Sequence[StrPath], to: int | None) -> Json:
    return timeline("undo", paths=[os.fspath(path) for path in paths], to=to)


def undone(answer: Json | None) -> Undone | None:
    return None if answer is None else from_json(Undone, answer)


def send(text: str, images: Pictures = ()) -> Json:
    if not isinstance(text, str):
        raise TypeError(f"a message must be str, not {text!r:.80}")
    if isinstance(images, str | bytes):
        raise TypeError(f"images must be a list, not {images!r:.80}")
    text = text.encode(errors="replace").decode()
    return {"method": "send", "text": text, "images": [_image(it) for it in images]}


def _image(given: Image | bytes | StrPath) -> Json:
    if isinstance(given, Image):
        data = b64decode(given.base64, validate=True)
    else:
        data = given if isinstance(given, bytes) else Path(given).read_bytes()
    for media_type, start in IMAGE_TYPES.items():
        if re.match(start, data, re.DOTALL):
            return {"media_type": media_type, "base64": b64encode(data).decode()}
    raise ValueError(f"{given!r:.80} is no PNG, JPEG, GIF or WebP image")


def set_model(model: str, base_url: str | None) -> Json:
    return {"method": "set_model", "model": model, "base_url": base_url}


def set_max_cost(usd: float | None) -> Json:
    return {"method": "set_max_cost", "usd": None if usd is None else dollars("max_cost", usd)}


def for_anthropic(tools: list[Json]) -> list[Any]:
    return [_renamed(tool, "input_schema") for tool in tools]


def for_openai(tools: list[Json], api: str) -> list[Any]:
    functions = [_renamed(tool, "parameters") for tool in tools]
    if api == "chat":
        return [{"type": "function", "function": function} for function in functions]
    if api == "responses":
        # Its default, strict, would make every optional argument required.
        return [{"type": "function", **function, "strict": False} for function in functions]
    raise ValueError(f"api must be chat or responses, not {api!r:.80}")


def _renamed(tool: Json, key: str) -> Json:
    return {"name": tool["name"], "description": tool["description"], key: tool["inputSchema"]}
