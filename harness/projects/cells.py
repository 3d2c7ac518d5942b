"""Play a model that tries commands through neo, and class what came of each."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from harness.projects.ecosystems import Command
from harness.runs import bash
from harness.script import Json, Say

TIMEOUT_SECONDS = 600
_HINT = re.compile(r"^\[The sandbox may be the cause\. (.*)\]$", re.MULTILINE)
_NEED = re.compile(
    r"\b(?:path|read|env|host):[^\s,]*[^\s,.]|\bport:\d+|\b(?:git|outside)(?= to needs)"
)


class Outcome(Enum):
    WORKS = "works unasked"
    ASKS = "asks once"
    TRUE_HINT = "fails with a true hint"
    FAILS = "fails otherwise"


@dataclass(frozen=True)
class Cell:
    command: str
    outcome: Outcome
    output: str  # with the questions that were asked


def classify(worked: bool, questions: Sequence[str]) -> Outcome:
    if not worked or len(questions) > 1:
        return Outcome.FAILS
    return Outcome.ASKS if questions else Outcome.WORKS


class CommandPlayer:
    """A model that runs each command, follows a hint if it gets one, and then says `last`.

    Whoever answers neo's questions adds them to `questions`.
    """

    def __init__(self, commands: Iterable[Command], last: Say, read_only: bool = False) -> None:
        self.cells: list[Cell] = []
        self.questions: list[str] = []
        self.granted: list[str] = []  # the needs that hints named
        self.first_questions: list[str] | None = None  # asked before the model's first request
        self._last, self._read_only = last, read_only
        self._replies = self._play(commands)

    def __call__(self, request: Json) -> Say:
        if self.first_questions is None:
            self.first_questions = self.take_questions()
            return next(self._replies)
        return self._replies.send(request["messages"][-1]["content"][0])

    def take_questions(self) -> list[str]:
        taken, self.questions = self.questions, []
        return taken

    def _play(self, commands: Iterable[Command]) -> Generator[Say, Json, None]:
        for command in commands:
            self.cells.append((yield from self._try(command)))
        while True:
            yield self._last

    def _try(self, command: Command) -> Generator[Say, Json, Cell]:
        worked, output = yield from self._run(command, command.needs)
        questions = self.take_questions()
        hint = " ".join(_HINT.findall(output))
        outcome = classify(worked and not hint, questions)
        if not worked and (needs := _NEED.findall(hint)):
            # A hint is true if the command works once it has what the hint names.
            self.granted += needs
            worked, again = yield from self._run(command, (*command.needs, *needs))
            questions += self.take_questions()
            output += f"\nWith {needs}:\n{again}"
            outcome = Outcome.TRUE_HINT if worked else Outcome.FAILS
        elif not worked and self._read_only and "read-only" in hint:
            outcome = Outcome.TRUE_HINT  # The chat's cell shows that it works where it may write.
        return Cell(command.text, outcome, "\n".join([*questions, output]))

    def _run(
        self, command: Command, needs: Sequence[str]
    ) -> Generator[Say, Json, tuple[bool, str]]:
        result = yield bash(command.text, needs=list(needs), timeout=TIMEOUT_SECONDS)
        output = str(result.get("content"))
        return not result.get("is_error") and bool(re.search(command.shows, output)), output


def format_table(counts: dict[tuple[str, str], Counter[Outcome]]) -> str:
    """Return a Markdown table with a row for each ecosystem and back end."""
    rows = [["Project", "Back end", *(outcome.value.capitalize() for outcome in Outcome)]]
    rows += [[*key, *(str(row[outcome]) for outcome in Outcome)] for key, row in counts.items()]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
