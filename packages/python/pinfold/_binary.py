"""Where the wheel's binary was installed."""

import os
from functools import cache
from pathlib import Path

from ._values import Error

OVERRIDE = "PINFOLD_BINARY"


def binary() -> Path:
    """The `pinfold` program of this package, or the one that `PINFOLD_BINARY` names.

    `PATH` is never searched: another release's binary would speak another protocol.
    """
    override = os.environ.get(OVERRIDE)
    return Path(override) if override else _installed()


@cache
def _installed() -> Path:
    # It takes longer to import than the rest of the package.
    from importlib import metadata

    site = Path(__file__).parent.parent
    # `pip install --target` records a path that it then moves.
    candidates = [site / "bin/pinfold"]
    for distribution in metadata.distributions(name="pinfold", path=[str(site)]):
        recorded = (file for file in distribution.files or () if file.name == "pinfold")
        candidates += (Path(file.locate()) for file in recorded)
    for path in candidates:
        if path.is_file():
            return path.resolve()
    raise Error(f"the package in {site} has no binary: reinstall it, or set {OVERRIDE}")
