"""Which words of a session a search can find. A change here needs the index rebuilt."""

import unicodedata

from neo_tui.agent.messages import Prompt, Reply, ToolResult
from neo_tui.session.entries import Command, Entry


def searchable_text(entry: Entry) -> str:
    """What was typed, said, called or printed. Never a phase, a skill or a summary."""
    match entry:
        case Prompt():
            text = entry.typed
        case Reply():
            text = "\n".join([entry.text, *(_values(call.arguments) for call in entry.calls)])
        case ToolResult() if entry.tool != "skill":
            text = entry.text
        case Command():
            text = f"{entry.command}\n{entry.output}"
        case _:
            text = ""
    return unicodedata.normalize("NFC", text).strip()


def _values(value: object) -> str:
    match value:
        case dict():
            return " ".join(map(_values, value.values()))
        case list():
            return " ".join(map(_values, value))
    return value if isinstance(value, str) else ""
