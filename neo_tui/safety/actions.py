"""What a tool call would do, in the terms that the gate judges."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Read:
    path: Path  # absolute, with symlinks resolved


@dataclass(frozen=True)
class Write:
    path: Path  # absolute, with symlinks resolved
    diff: str  # the whole change, to be shown with a question


@dataclass(frozen=True)
class Execute:
    command: str


Action = Read | Write | Execute
