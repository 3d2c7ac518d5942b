"""Collect what the model was given to follow, so that a compaction can carry it over.

These are read from the entries that neo made for them, never from a tool's output, which could
imitate them.
"""

import re

from neo_tui.agent.messages import Prompt, ToolResult
from neo_tui.session.entries import Entry, InstructionsGiven, Receipt
from neo_tui.session.store import SessionStore, live_entries

_SKILL_TAG = re.compile(r'^<skill name=".*" folder=".*">$', re.M)


def format_standing_orders(store: SessionStore, ongoing: Prompt | None, room: int) -> str:
    """Return the instructions of folders and hooks, and the skills and phases of unfinished work.

    A skill of finished work is only named, or the model would do that work again. So is whatever
    does not fit in `room` characters. `ongoing` is left out, since it is carried over whole.
    """
    standing: dict[str, str] = {}
    unfinished: list[str] = []
    named: list[str] = []
    for entry in live_entries(store, [InstructionsGiven, Prompt, ToolResult, Receipt]):
        if isinstance(entry, InstructionsGiven):
            standing[entry.source] = entry.text
        elif isinstance(entry, Receipt) and entry.outcome == "completed":
            named += (tag for text in unfinished for tag in _SKILL_TAG.findall(text))
            unfinished = []
        elif text := _find_skill_or_phase(entry):
            unfinished.append(text)
    if ongoing:
        unfinished = [text for text in unfinished if text != _find_skill_or_phase(ongoing)]
    whole: list[str] = []
    for text in reversed(dict.fromkeys([*unfinished, *standing.values()])):
        if len(text) <= room:
            whole.insert(0, text)
            room -= len(text)
        else:
            named.append(text.partition("\n")[0])
    if named:
        heading = "Not repeated here. Read one again if the work that is left needs it:"
        whole.append("\n".join([heading, *dict.fromkeys(named)]))
    return "\n\n".join(whole)


def _find_skill_or_phase(entry: Entry) -> str:
    match entry:
        case ToolResult(tool="skill", failed=False):
            return entry.text
        case Prompt([*_, {"text": str(text)}], typed) if text != typed:
            return text if typed.startswith("/") or _SKILL_TAG.match(text) else ""
    return ""
