"""What has been spent: a journal entry for each request, and running totals by day."""

import datetime
from typing import Literal, NamedTuple

from neo_tui.config.wording import spent
from neo_tui.journal.entries import Origin, write
from neo_tui.store.database import Database

Grouping = Literal["agent", "model", "repository"]
_COLUMNS = {"agent": "agent", "model": "model", "repository": "path"}


class Total(NamedTuple):
    usd: float = 0.0
    requests: int = 0
    unpriced: int = 0  # requests to models with no known price

    def __str__(self) -> str:
        return spent(self.usd, self.unpriced)


def today() -> str:
    return datetime.date.today().isoformat()


def charge(db: Database, origin: Origin, model: str, usd: float | None, **data: object) -> None:
    """Call it inside a transaction."""
    price = spent(usd or 0, usd is None)
    write(db, origin, "cost", f"{price} {model}", usd=usd, model=model, **data)
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE"
        " SET usd = usd + excluded.usd, requests = requests + 1,"
        " unpriced = unpriced + excluded.unpriced",
        (today(), origin.repository_id, origin.agent, model, usd or 0, usd is None),
    )


def total(db: Database, day: str | None = None, where: str = "1") -> Total:
    """Of one day, or of all time."""
    return totals(db, None, day, where)[""]


def totals(
    db: Database, by: Grouping | None, day: str | None = None, where: str = "1"
) -> dict[str, Total]:
    name, grouped = (_COLUMNS[by], "GROUP BY 1 ORDER BY 2 DESC") if by else ("''", "")
    rows = db.execute(
        f"SELECT {name}, total(usd), coalesce(sum(requests), 0), coalesce(sum(unpriced), 0)"
        " FROM spending JOIN repositories ON repositories.id = repository_id"
        f" WHERE {'day = :day' if day else '1'} AND {where} {grouped}",
        {"day": day},
    )
    return {row[0]: Total(*row[1:]) for row in rows}
