"""Makes and resumes sessions."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from agents.sandbox import Manifest
from agents.sandbox.session import BaseSandboxClient, SandboxSession, SandboxSessionState
from agents.sandbox.snapshot import LocalSnapshotSpec, SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir

from .. import AsyncSandbox, Options, _adapting
from .._values import StrPath
from ._session import PinfoldSandboxSession, PinfoldSandboxSessionState
from ._snapshot import DraftSnapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack


class PinfoldSandboxClient(BaseSandboxClient[None]):
    """Sessions that work in `workspace`, under one policy. No session ever deletes that folder."""

    backend_id = "pinfold"
    supports_default_options = True

    def __init__(self, workspace: StrPath, **options: Unpack[Options]) -> None:
        self._root = str(Path(workspace).expanduser().resolve())
        self._options = _adapting.checked(workspace, options)

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise TypeError("pass Pinfold's options to PinfoldSandboxClient, and none to the run")
        manifest = self._validate_manifest_for_create(manifest or Manifest())
        if manifest.root == Manifest().root:
            manifest = manifest.model_copy(update={"root": self._root})
        # The runner asks for an archive after every run, of what already lasts.
        if snapshot == LocalSnapshotSpec(base_path=default_local_snapshot_base_dir()):
            snapshot = None
        session_id = uuid.uuid4()
        kept = resolve_snapshot(snapshot, str(session_id))
        return await self.resume(
            PinfoldSandboxSessionState(
                session_id=session_id,
                manifest=manifest,
                workspace=manifest.root,
                snapshot=kept,
                draft=kept.id if isinstance(kept, DraftSnapshot) else self._options.get("draft"),
                exposed_ports=tuple(self._options.get("publish") or ()),
            )
        )

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, PinfoldSandboxSessionState):
            raise TypeError(f"Pinfold cannot resume a session of the type {state.type}")
        state.assert_path_grants_rebound()
        if state.workspace != self._root:
            raise ValueError(f"the session's root is {state.workspace}, and not {self._root}")
        if self._options.get("draft") and not state.draft:
            raise ValueError(
                "the session was in the workspace itself, and this client is in a draft"
            )
        if any(grant.host_path for grant in state.manifest.extra_path_grants):
            raise ValueError("a path is the same in Pinfold's sandbox: leave out host_path")
        return self._wrap_session(PinfoldSandboxSession(state, self._options))

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Ends the session's processes. Its files stay."""
        await _inner(session).shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, PinfoldSandboxSessionState)

    def sandbox(self, session: SandboxSession) -> AsyncSandbox:
        """A running session's sandbox, for grants, review, undo and drafts."""
        return _inner(session).sandbox


def _inner(session: SandboxSession) -> PinfoldSandboxSession:
    if not isinstance(session._inner, PinfoldSandboxSession):
        raise TypeError("that session is not one of Pinfold's")
    return session._inner
