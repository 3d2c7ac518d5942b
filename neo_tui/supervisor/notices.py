"""Tell the person something. It waits in the inbox, as a decision with nothing to decide."""

from neo_tui.config.wording import one_line
from neo_tui.journal.decisions import Decision, Option, create_decision
from neo_tui.journal.entries import Origin, masked
from neo_tui.store.database import Database

NOTICE = "notice"
EXPIRES_IN = 7 * 86_400
HEADLINE_LENGTH = 300


def headline_of(db: Database, origin: Origin, text: str) -> str:
    """Masking comes first, since the cut could leave the start of a secret."""
    return one_line(masked(db, origin, text), HEADLINE_LENGTH)


def notify(db: Database, origin: Origin, headline: str, detail: str = "") -> Decision:
    return create_decision(
        db,
        origin,
        headline_of(db, origin, headline),
        [Option("ok", "Dismiss")],
        type=NOTICE,
        context=detail,
        expires_in=EXPIRES_IN,
    )
