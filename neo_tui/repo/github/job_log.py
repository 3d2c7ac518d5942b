"""Pick the lines that matter out of a CI job's log."""

import re
from itertools import islice, pairwise

from neo_tui.config.printable import printable

TAIL = 30  # lines before the failure, where most tools sum up
MOST_TELLING = 15
BEFORE, AFTER = 4, 5  # lines around a telling one
LINE_LENGTH = 300

_ERROR, _STEP = "##[error]", "##[group]Run "
_TIME = re.compile(r"\A\d{4}-\d\d-\d\dT[\d:.]+Z ?")
_TELLING = re.compile(
    r"##\[error\]|\b(FAIL|FAILED|ERROR|FATAL|panicked|Traceback)\b|^E {2,}|^\s*(not ok|[✕✗×●]) "
    r"|\b([Ee]rror|fatal|panic)(\[\w+\]| [A-Z]+\d+)?:|(Error|Exception):|npm ERR!"
)


def excerpt(log: str) -> str:
    """The step that failed: its command, its first errors with what is around them, and its end."""
    lines = _failed_step(log.rstrip().split("\n"))
    telling = (at for at, line in enumerate(lines) if _TELLING.search(_plain(line)))
    kept = {0, *range(len(lines) - TAIL, len(lines))}
    for at in islice(telling, MOST_TELLING):
        kept.update(range(at - BEFORE, at + AFTER + 1))
    shown = []
    for before, at in pairwise([-1, *sorted(at for at in kept if 0 <= at < len(lines))]):
        shown += [f"[… {at - before - 1:,} more]"] * (at - before > 1)
        shown.append(_plain(lines[at]).removeprefix("##[group]"))
    return "\n".join(line for line in shown if line != "##[endgroup]")


def _failed_step(lines: list[str]) -> list[str]:
    """That of the first error, without the clean-up after it. With no error, all of the log."""
    errors = [at for at, line in enumerate(lines) if _ERROR in line]
    if not errors:
        return lines
    steps = [at for at, line in enumerate(lines) if _STEP in line]
    start = max((at for at in steps if at < errors[0]), default=0)
    end = min((at for at in steps if at > errors[0]), default=len(lines))
    return lines[start : max(at for at in errors if at < end) + 1]


def _plain(line: str) -> str:
    """A progress bar rewrites its line, and only its last state was ever read."""
    text = _TIME.sub("", line).rstrip().rpartition("\r")[2]
    return printable(text[: 4 * LINE_LENGTH])[:LINE_LENGTH]
