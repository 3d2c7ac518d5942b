"""What the back ends have in common."""

import os
import sys
from pathlib import Path
from typing import Protocol

from neo_tui.config.errors import NeoError
from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.policy import Policy


class Unavailable(NeoError):
    """A back end does not work here."""

    def __init__(self, cause: str, remedy: str = "", *, installs: bool = False) -> None:
        super().__init__(f"{cause}: run `{remedy}`." if remedy else f"{cause}.")
        self.cause, self.remedy, self.installs = cause, remedy, installs


class Backend(Protocol):
    """Making one raises `Unavailable` if its programs are missing."""

    name: str
    confinement: Confinement

    def prefix(self, policy: Policy, proxy_port: int) -> list[str]:
        """The words that confine the program that follows them. This blocks."""

    def explain(self, failure: str) -> Unavailable: ...

    def close(self) -> None: ...


def script(name: str) -> list[str]:
    """Run a file of this folder on a bare interpreter, which starts in a few milliseconds."""
    return [os.path.realpath(sys.executable), "-IS", str(Path(__file__).with_name(name))]
