"""A sandbox client and tools for the OpenAI Agents SDK.

>>> RunConfig(sandbox=SandboxRunConfig(client=PinfoldSandboxClient(".")))
"""

from ._client import PinfoldSandboxClient
from ._session import PinfoldSandboxSession, PinfoldSandboxSessionState
from ._snapshot import DraftSnapshot, DraftSnapshotSpec
from ._tools import tools

__all__ = [
    "DraftSnapshot",
    "DraftSnapshotSpec",
    "PinfoldSandboxClient",
    "PinfoldSandboxSession",
    "PinfoldSandboxSessionState",
    "tools",
]
