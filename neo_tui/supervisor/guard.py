"""Notice a supervisor that starts the same failing work again and again, or never stops."""

import re
import time

from neo_tui.config.wording import counted
from neo_tui.store.database import Database
from neo_tui.supervisor.briefing import DAY
from neo_tui.supervisor.mail import ANSWERED, MESSAGE
from neo_tui.supervisor.names import agent_of

SAME_FAILURES = 2  # of work much like this, within a day
ANY_FAILURES = 4  # since the person last had a say, since a goal is easily put in other words
MOST_RUNS = 20  # likewise: no cap stops a model that costs nothing
ALIKE = 0.6  # the share of their words that two goals have in common

_CHOSEN = "chat_id = :agent AND parent_id IS NULL AND json_extract(meta_json, '$.chosen')"


def objection(db: Database, name: str, repository: int, goal: str) -> str | None:
    """Why a person should have a say before this work starts, if one should."""
    values = {"agent": agent_of(name), "day_ago": time.time() - DAY, "say": _last_say(db, name)}
    failures = db.execute(
        "SELECT at, runs.repository_id, json_extract(brief, '$.order.goal') AS goal FROM runs"
        " JOIN journal ON journal.run_id = runs.id AND type IN ('run.failed', 'run.interrupted')"
        f" JOIN briefs ON briefs.run_id = runs.id WHERE {_CHOSEN} AND status != 'completed'"
        " AND at > min(:day_ago, :say)",
        values,
    ).fetchall()
    same = sum(
        at > values["day_ago"] and where == repository and _alike(goal, failed)
        for at, where, failed in failures
    )
    if same >= SAME_FAILURES:
        return f"Work like this has failed {same} times in the last day."
    if (count := sum(each["at"] > values["say"] for each in failures)) >= ANY_FAILURES:
        return f"{count} runs have failed since you last had a say."
    started = f"SELECT count(*) FROM runs WHERE {_CHOSEN} AND created_at > :say"
    if (count := db.execute(started, values).fetchone()[0]) >= MOST_RUNS:
        return f"It has started {counted(count, 'run')} since you last had a say."
    return None


def _last_say(db: Database, name: str) -> float:
    """A no is none: it would let through the very run that was refused."""
    latest = db.execute(
        "SELECT max(at) FROM journal WHERE agent GLOB 'supervisor:*' AND agent = ?"
        " AND type IN (?, ?) AND json_extract(data, '$.is_say') IS NOT 0",
        (agent_of(name), MESSAGE, ANSWERED),
    )
    return latest.fetchone()[0] or 0


def _alike(one: str, other: str) -> bool:
    these, those = (set(re.findall(r"\w+", text.casefold())) for text in (one, other))
    return len(these & those) >= ALIKE * len(these | those)
