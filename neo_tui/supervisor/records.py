"""Supervisors as the database has them. Kept light, since `neo supervisor` loads little else."""

from typing import NamedTuple

from neo_tui.journal.entries import Origin, masked
from neo_tui.store.database import Database
from neo_tui.store.locks import is_held
from neo_tui.supervisor.names import DEFAULT, lock_of


class Supervisor(NamedTuple):
    name: str
    folder: str = ""
    pid: int = 0
    started_at: float = 0  # 0: never
    session_id: str | None = None
    heard: int = 0
    screened: int = 0
    owes_turn: bool = False
    thinking_since: float | None = None
    trouble: str = ""
    raised_day: str | None = None
    raised_usd: float = 0

    @property
    def is_running(self) -> bool:
        return is_held(lock_of(self.name))


_SELECT = f"SELECT {', '.join(Supervisor._fields)} FROM supervisors"


def list_supervisors(db: Database) -> list[Supervisor]:
    """Each that has ever been started."""
    return list(map(Supervisor._make, db.execute(f"{_SELECT} ORDER BY name")))


def find_supervisor(db: Database, name: str) -> Supervisor:
    row = db.execute(f"{_SELECT} WHERE name = ?", (name,)).fetchone()
    return Supervisor._make(row) if row else Supervisor(name)


def any_running(db: Database) -> bool:
    return any(each.is_running for each in list_supervisors(db))


def update(db: Database, name: str, **columns: object) -> None:
    if "trouble" in columns:
        columns["trouble"] = masked(db, Origin(), columns["trouble"])
    settings = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(f"UPDATE supervisors SET {settings} WHERE name = :name", columns | {"name": name})


def command_for(name: str, flag: str) -> str:
    return f"`neo supervise {flag}{f' --name {name}' * (name != DEFAULT)}`"


def how_to_start(name: str = DEFAULT) -> str:
    return f"{command_for(name, '--detach')} starts it."
