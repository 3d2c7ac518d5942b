"""Notice a model that is going round in circles."""

from collections import deque
from collections.abc import Sequence

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.agent.protocols import ProviderError
from neo_tui.session.entries import Entry

LONGEST_CYCLE = 3  # rounds
SAME_RESULTS, ANY_RESULTS = 6, 30  # times round; output may differ only by a time stamp


class Repetition:
    def __init__(self) -> None:
        self._calls: deque[int] = deque(maxlen=LONGEST_CYCLE * ANY_RESULTS)
        self._rounds: deque[int] = deque(maxlen=LONGEST_CYCLE * SAME_RESULTS)

    def note(self, entry: Entry) -> None:
        match entry:
            case Prompt():
                self._calls.clear()
                self._rounds.clear()
            case Reply():
                calls = hash(str([(call.name, call.arguments) for call in entry.calls]))
                self._calls.append(calls)
                self._rounds.append(calls)
            case ToolResult() if self._rounds:
                self._rounds[-1] += hash(entry.text)  # A sum, since they finish in any order.

    def check(self) -> None:
        for rounds, times in ((self._rounds, SAME_RESULTS), (self._calls, ANY_RESULTS)):
            if _ends_in_cycle(list(rounds), times):
                raise ProviderError(
                    f"Stopped: the model made the same calls {times} times running."
                )


def _ends_in_cycle(rounds: Sequence[int], times: int) -> bool:
    return any(
        len(rounds) >= length * times and rounds[-length * times :] == [*rounds[-length:]] * times
        for length in range(1, LONGEST_CYCLE + 1)
    )
