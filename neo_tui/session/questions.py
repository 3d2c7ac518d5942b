"""A question for the person. Each front end has its own way to put one."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

Answer = int | str  # the index of an option, or the person's own words


class Question(Struct, frozen=True):
    title: str
    options: tuple[str, ...]
    note: str = ""
    command: str = ""  # shown whole, as are the path and the diff
    path: str = ""
    diff: str = ""
    yes_or_no: bool = False  # the first option is a yes, and the last a no
    takes_words: bool = True  # if not, other words dismiss it and are sent as a message
    topic: Literal["question", "approval", "limit"] = "question"
    keys: tuple[str, ...] = ()  # a short name for each option, to answer it by elsewhere

    def interpret(self, typed: str) -> Answer:
        word = typed.strip().lower()
        choices = {str(number + 1): number for number in range(len(self.options))}
        if self.yes_or_no:
            last = len(self.options) - 1
            choices |= {"y": 0, "yes": 0, "n": last, "no": last}
        return choices.get(word, typed.strip())


Asker = Callable[[Question], Awaitable[Answer]]


def limit_question(title: str, more: str, note: str) -> Question:
    return Question(title, (more, "Stop"), note, yes_or_no=True, topic="limit", keys=("yes", "no"))
