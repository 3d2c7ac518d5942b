"""What a supervisor has done, from the journal."""

import json
import math

from neo_tui.config.wording import one_line
from neo_tui.journal.entries import Logged
from neo_tui.store.database import Database
from neo_tui.supervisor.mail import ANSWERED, MESSAGE, NEWS, OUTSIDE
from neo_tui.supervisor.names import agent_of

SAID = "supervisor.said"
_DETAIL = ("cost", "tool", NEWS)  # shown only when asked for by type
_STARTS = (":type", "'supervisor.' || :type")


def read_activity(
    db: Database,
    name: str,
    type: str | None = None,
    since: float = 0,
    until: float = math.inf,
    last: int = -1,
    after: int = 0,
) -> list[Logged]:
    """Oldest first. A type covers its subtypes, and may leave out `supervisor.`."""
    is_of_type = " OR ".join(f"instr(type || '.', {start} || '.') = 1" for start in _STARTS)
    wanted = f"({is_of_type})" if type else f"type NOT IN {_DETAIL}"
    rows = db.execute(
        f"SELECT {', '.join(Logged._fields)} FROM journal WHERE agent GLOB 'supervisor:*'"
        f" AND agent = :agent AND id > :after AND at BETWEEN :since AND :until AND {wanted}"
        " ORDER BY id DESC LIMIT :last",
        {"agent": agent_of(name), "type": type, "since": since, "until": until}
        | {"last": last, "after": after},
    ).fetchall()
    return [Logged._make([*row[:-1], json.loads(row["data"])]) for row in reversed(rows)]


def kind_of(entry: Logged) -> str:
    return entry.type.removeprefix("supervisor.")


def sentence_of(entry: Logged, limit: int = 300) -> str:
    opening = {
        MESSAGE: "You: ",
        OUTSIDE: f"From {entry.data.get('source')}: ",
        ANSWERED: "You answered: ",
        "supervisor.briefing": "Briefing: ",
        "decision.raised": f"Decision {entry.data.get('decision')}: ",
    }
    return opening.get(entry.type, "") + one_line(entry.text, limit)
