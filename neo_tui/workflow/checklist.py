"""The checklist's steps and their states."""

from typing import Literal

from msgspec import Struct

ChecklistStatus = Literal["pending", "running", "done", "failed", "skipped"]


class ChecklistStep(Struct, frozen=True):
    text: str
    status: ChecklistStatus = "pending"


class Checklist(Struct, frozen=True):
    steps: tuple[ChecklistStep, ...] = ()

    @property
    def done(self) -> int:
        return sum(step.status == "done" for step in self.steps)

    @property
    def is_open(self) -> bool:
        return any(step.status in ("pending", "running") for step in self.steps)

    @property
    def is_untouched(self) -> bool:
        return all(step.status == "pending" for step in self.steps)

    @property
    def unfinished(self) -> list[str]:
        """The steps that are open or have failed. With none done, skipped ones count too."""
        settled = ("done", "skipped") if self.done else ()
        return [step.text for step in self.steps if step.status not in settled]

    @property
    def current(self) -> int:
        """The index of the step in hand, in a checklist that is open."""
        states = [step.status for step in self.steps]
        return states.index("running" if "running" in states else "pending")

    @property
    def progress(self) -> str:
        """The running step, as in `2/4 Run the checks`, or nothing."""
        if not self.is_open or self.steps[self.current].status != "running":
            return ""
        return f"{self.current + 1}/{len(self.steps)} {self.steps[self.current].text}"
