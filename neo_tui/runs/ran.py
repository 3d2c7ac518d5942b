"""What came of a command that neo ran for a run."""

from typing import Any, NamedTuple

from neo_tui.config.wording import fenced

KEPT_OUTPUT = 4_000  # characters, from the end
CUT = "[The start is left out.]\n"


class Ran(NamedTuple):
    command: str
    status: int | None  # None: it was not allowed
    output: str

    @property
    def failure(self) -> str:
        ending = "was not allowed" if self.status is None else f"exited with {self.status}"
        return f"`{self.command}` {ending}." + (f"\n{fenced(self.output)}" if self.output else "")

    def as_result(self) -> dict[str, Any]:
        """Of a run that is only this command."""
        summary = self.failure if self.status != 0 else f"`{self.command}` passed."
        change = {"kind": "change", "status": "completed", "summary": summary, "steps": []}
        return change | {
            "checks": [],
            "command": self.command,
            "exit_status": self.status,
            "output": self.output,
        }


def tail_of(output: str) -> str:
    return output if len(output) <= KEPT_OUTPUT else CUT + output[-KEPT_OUTPUT:]
