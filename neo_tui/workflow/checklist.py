"""Steps and their states."""

from typing import Literal

from msgspec import Struct

Status = Literal["pending", "running", "done", "failed", "skipped"]


class Step(Struct, frozen=True):
    text: str
    status: Status = "pending"


class Checklist(Struct, frozen=True):
    steps: tuple[Step, ...] = ()

    @property
    def done(self) -> int:
        return sum(step.status == "done" for step in self.steps)

    @property
    def is_open(self) -> bool:
        return any(step.status in ("pending", "running") for step in self.steps)

    @property
    def progress(self) -> str:
        """The step in hand, as in `2/4 Run the checks`, or nothing."""
        for wanted in ("running", "pending"):
            for number, step in enumerate(self.steps, 1):
                if step.status == wanted:
                    return f"{number}/{len(self.steps)} {step.text}"
        return ""
