"""Tell the person something. It waits in the inbox, as a decision with nothing to decide."""

from neo_tui.config.wording import one_line
from neo_tui.journal.decisions import Decision, Option, create_decision
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database

NOTICE = "notice"
EXPIRES_IN = 7 * 86_400
HEADLINE_LENGTH = 300


def notify(db: Database, origin: Origin, headline: str, detail: str = "") -> Decision:
    return create_decision(
        db,
        origin,
        one_line(headline, HEADLINE_LENGTH),
        [Option("ok", "Dismiss")],
        type=NOTICE,
        context=detail,
        expires_in=EXPIRES_IN,
    )
