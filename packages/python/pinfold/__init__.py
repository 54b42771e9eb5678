"""Coding tools for language models, in a kernel-enforced sandbox.

>>> with pinfold.Toolbox(workspace=".") as toolbox:
...     print(toolbox.call("bash", {"command": "ls"}).text)
"""

from ._async import AsyncSession, AsyncToolbox
from ._async_sandbox import AsyncSandbox
from ._binary import binary
from ._drafts import Draft, DraftCommit, DraftDiff, DraftFile, Merged
from ._options import Options, SessionOptions
from ._process import AsyncProcess, Process
from ._sandbox import Sandbox
from ._sync import Session, Toolbox
from ._tool import Tool, tool
from ._values import (
    Answer,
    Approval,
    Entry,
    Error,
    Event,
    ExecResult,
    Grant,
    HeldChange,
    Image,
    Job,
    Mode,
    Outcome,
    Result,
    Status,
    Step,
    TimeoutExpired,
    ToolError,
    Undone,
)

__all__ = [
    "Answer",
    "Approval",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncSession",
    "AsyncToolbox",
    "Draft",
    "DraftCommit",
    "DraftDiff",
    "DraftFile",
    "Entry",
    "Error",
    "Event",
    "ExecResult",
    "Grant",
    "HeldChange",
    "Image",
    "Job",
    "Merged",
    "Mode",
    "Options",
    "Outcome",
    "Process",
    "Result",
    "Sandbox",
    "Session",
    "SessionOptions",
    "Status",
    "Step",
    "TimeoutExpired",
    "Tool",
    "ToolError",
    "Toolbox",
    "Undone",
    "binary",
    "tool",
]
