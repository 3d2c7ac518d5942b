"""Warn a model that makes the same calls again and again, and stop it if it goes on."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from neo_tui.agent.messages import Prompt, Reply, ToolResult, text_block
from neo_tui.agent.protocols import ProviderError
from neo_tui.session.entries import Entry

LONGEST_CYCLE = 3  # rounds
MAX_REPEATS_SAME_RESULTS = 6
MAX_REPEATS_ANY_RESULTS = 30  # Results may differ only by a time stamp.
MAX_REPEATS_WAITING = 200  # A job may never end, and each request costs money.
REPEATS_AFTER_WARNING = 2

_WARNING = Prompt(
    [
        text_block(
            "(From neo: you keep making the same calls, and will be stopped if you go on. Try "
            "another way, or say what blocks you. To wait for a job, give `jobs` a long `wait`.)"
        )
    ]
)


@dataclass
class _Round:
    calls: int  # a hash
    results: int = 0  # a sum of hashes, since calls finish in any order
    is_waiting: bool = False  # It asked about a job that is still running.


class RepetitionDetector:
    def __init__(self) -> None:
        self._rounds: deque[_Round] = deque(maxlen=LONGEST_CYCLE * MAX_REPEATS_WAITING)
        self._has_warned = False

    def add_entry(self, entry: Entry) -> None:
        match entry:
            case Prompt() if entry != _WARNING:
                self._rounds.clear()
            case Reply():
                calls = [(call.name, call.arguments) for call in entry.calls]
                self._rounds.append(_Round(hash(str(calls))))
            case ToolResult() if self._rounds:
                self._rounds[-1].results += hash(entry.text)
                self._rounds[-1].is_waiting |= (entry.tool, entry.summary) == ("jobs", "running")

    def take_warnings(self) -> list[Prompt]:
        """Return a warning for the model, once, when it is about to be stopped."""
        had_warned = self._has_warned
        self._has_warned = bool(self._limit_reached(REPEATS_AFTER_WARNING))
        return [_WARNING] if self._has_warned and not had_warned else []

    def check(self) -> None:
        if times := self._limit_reached():
            raise ProviderError(f"Stopped: the model made the same calls {times} times running.")

    def _limit_reached(self, margin: int = 0) -> int | None:
        """Return the limit that the latest rounds are within `margin` repeats of, if any."""
        rounds = self._rounds
        # A new object equals no other, so a round of waiting is part of no cycle.
        compared: dict[int, Sequence[object]] = {
            MAX_REPEATS_SAME_RESULTS: [object() if it.is_waiting else it for it in rounds],
            MAX_REPEATS_ANY_RESULTS: [object() if it.is_waiting else it.calls for it in rounds],
            MAX_REPEATS_WAITING: [it.calls for it in rounds],
        }
        return next((n for n, keys in compared.items() if _ends_in_cycle(keys, n - margin)), None)


def _ends_in_cycle(rounds: Sequence[object], times: int) -> bool:
    return any(
        len(rounds) >= length * times and rounds[-length * times :] == [*rounds[-length:]] * times
        for length in range(1, LONGEST_CYCLE + 1)
    )
