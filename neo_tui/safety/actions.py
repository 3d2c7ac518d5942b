"""What a tool call would do, in the terms that the gate judges."""

from enum import Enum, auto
from pathlib import Path

from msgspec import Struct

from neo_tui.safety.needs import Needs


class Confinement(Enum):
    """How much of a policy this machine's sandbox can enforce."""

    NONE = auto()
    PARTIAL = auto()  # all but the exceptions inside a writable folder
    FULL = auto()


class Read(Struct, frozen=True):
    path: Path  # absolute, with symlinks resolved


class Write(Struct, frozen=True):
    path: Path  # absolute, with symlinks resolved
    diff: str  # the whole change, to be shown with a question


class Execute(Struct, frozen=True):
    command: str
    needs: Needs = Needs()
    confinement: Confinement = Confinement.NONE


class Dispatch(Struct, frozen=True):
    """Start a background run."""

    description: str  # the whole order, to be shown with a question
    writes: bool
    pushes: bool
    escapes_budget: bool  # whoever starts it has a cap of its own, which the run is not under


class UseServer(Struct, frozen=True):
    """Call a tool of an MCP server. What the server says of that tool is no part of this."""

    name: str  # server/tool
    arguments: str  # whole, to be shown with a question


class StartServer(Struct, frozen=True):
    """Start an MCP server that may run the workspace's code."""

    name: str
    command: str


class Visit(Struct, frozen=True):
    url: str
    needs: Needs  # its host, or a port of this machine
    private: str | None = None  # its host, once that is known to lead to a private network


Action = Read | Write | Execute | Dispatch | UseServer | StartServer | Visit
