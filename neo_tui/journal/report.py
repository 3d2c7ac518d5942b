"""Spending laid out for people, in the shell and on the command line alike."""

from pathlib import Path
from typing import get_args

from msgspec import Struct

from neo_tui.config.paths import Place, abbreviate
from neo_tui.journal.spending import Grouping, Total, today, total, totals
from neo_tui.store.database import Database
from neo_tui.store.repositories import in_repository


class CostReport(Struct, frozen=True):
    today: Total
    all_time: Total
    groups: dict[Grouping, dict[str, tuple[Total, Total]]]  # each name's today, and all time

    def rows(self) -> list[tuple[str, str, str]]:
        rows = [("total", str(self.today), str(self.all_time))]
        for by, group in self.groups.items():
            for name, (day, ever) in group.items():
                shown = abbreviate(Path(name)) if by == "repository" else name
                rows.append((f"{by} {shown}", str(day), str(ever)))
        return rows

    def as_json(self) -> dict[str, object]:
        def both(day: Total, ever: Total) -> dict[str, object]:
            return {"today": day._asdict(), "all_time": ever._asdict()}

        return both(self.today, self.all_time) | {
            f"by_{by}": {name: both(*pair) for name, pair in group.items()}
            for by, group in self.groups.items()
        }


def cost_report(db: Database, place: Place | None = None) -> CostReport:
    where, groups = in_repository(db, place) if place else "1", {}
    for by in get_args(Grouping):
        day, ever = totals(db, by, today(), where), totals(db, by, None, where)
        groups[by] = {name: (day.get(name, Total()), each) for name, each in ever.items()}
    return CostReport(total(db, today(), where), total(db, None, where), groups)
