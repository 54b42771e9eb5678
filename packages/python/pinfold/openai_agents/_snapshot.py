"""Snapshots that are drafts."""

import io
from pathlib import Path
from typing import Literal

from agents.sandbox.errors import SnapshotNotRestorableError
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec


class DraftSnapshot(SnapshotBase):
    """The session works in the draft `id`, which is made on first use and resumed after that."""

    type: Literal["pinfold_draft"] = "pinfold_draft"
    source: str | None = None
    """The draft that it is forked from. By default it starts as the client's workspace is."""

    async def persist(self, data: io.IOBase, *, dependencies: object = None) -> None:
        raise TypeError("only a PinfoldSandboxClient can keep a DraftSnapshot")

    async def restore(self, *, dependencies: object = None) -> io.IOBase:
        raise SnapshotNotRestorableError(snapshot_id=self.id, path=Path(f"<draft:{self.id}>"))

    async def restorable(self, *, dependencies: object = None) -> bool:
        """There is no archive to restore, since the files are never taken out of the draft."""
        return False


class DraftSnapshotSpec(SnapshotSpec):
    """Gives each session a new draft, named by the session's id."""

    type: Literal["pinfold_draft"] = "pinfold_draft"
    source: str | None = None
    """As in `DraftSnapshot`."""

    def build(self, snapshot_id: str) -> DraftSnapshot:
        return DraftSnapshot(id=snapshot_id, source=self.source)
