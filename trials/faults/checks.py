"""How a trial fails."""

import time
from collections.abc import Callable

PATIENCE = 120
"""Seconds after which a wait counts as a hang."""


def expect(holds: object, what: object) -> None:
    """Unlike `assert`, no flag of the interpreter turns it off."""
    if not holds:
        raise AssertionError(str(what)[:3000])


def eventually(holds: Callable[[], object], otherwise: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            expect(False, otherwise())
        time.sleep(0.01)
