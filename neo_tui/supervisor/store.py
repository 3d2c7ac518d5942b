"""Store what other processes need to know of a supervisor: its row, its lock and its HTTP address.

It imports little, since `neo supervisor` loads little else.
"""

import re
import time
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project, data_dir, write_private
from neo_tui.journal.entries import Origin, mask_for_origin
from neo_tui.store.database import Database
from neo_tui.store.locks import is_held
from neo_tui.store.repositories import set_listed, valid_utf8

DEFAULT_NAME = "default"


def validate_name(name: str, noun: str = "supervisor") -> str:
    """Return the name in lower case. It must be plain, since file and unit names include it."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name.lower()):
        raise UsageError(f"{name[:60]!r} cannot name a {noun}. Use up to 40 of a-z, 0-9, - and _.")
    return name.lower()


def supervisor_agent_name(name: str) -> str:
    """Return the name used in the journal and in costs. No other agent's name has a colon."""
    return f"supervisor:{name}"


def supervisor_lock_name(name: str) -> str:
    """Return the name of the lock that the daemon holds for as long as it lives."""
    return f"supervisor-{name}"


class Supervisor(NamedTuple):
    name: str
    folder: str = ""
    pid: int = 0
    started_at: float = 0  # 0: never
    session_id: str | None = None
    heard: int = 0  # the id of the last message that its conversation holds
    screened: int = 0  # the id of the last external message that was read
    owes_turn: bool = False  # Its last turn did not reach its end.
    thinking_since: float | None = None
    trouble: str = ""  # why its last turn failed
    raised_day: str | None = None
    raised_usd: float = 0

    @property
    def is_running(self) -> bool:
        return is_held(supervisor_lock_name(self.name))


_SELECT = f"SELECT {', '.join(Supervisor._fields)} FROM supervisors"


def list_supervisors(db: Database) -> list[Supervisor]:
    """Return every supervisor that has ever been started."""
    return list(map(Supervisor._make, db.execute(f"{_SELECT} ORDER BY name")))


def find_supervisor(db: Database, name: str) -> Supervisor:
    row = db.execute(f"{_SELECT} WHERE name = ?", (name,)).fetchone()
    return Supervisor._make(row) if row else Supervisor(name)


def is_any_supervisor_running(db: Database) -> bool:
    return any(each.is_running for each in list_supervisors(db))


def register_daemon(db: Database, name: str, project: Project, pid: int) -> None:
    db.execute(
        "INSERT INTO supervisors (name, folder, pid, started_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET folder = excluded.folder, pid = excluded.pid,"
        " started_at = excluded.started_at, thinking_since = NULL",
        (name, valid_utf8(project.cwd), pid, time.time()),
    )
    set_listed(db, project.repository, True)


def update_supervisor(db: Database, name: str, **columns: object) -> None:
    if "trouble" in columns:
        columns["trouble"] = mask_for_origin(db, Origin(), columns["trouble"])
    settings = ", ".join(f"{column} = :{column}" for column in columns)
    db.execute(f"UPDATE supervisors SET {settings} WHERE name = :name", columns | {"name": name})


def format_supervise_command(name: str, flag: str) -> str:
    name_option = "" if name == DEFAULT_NAME else f" --name {name}"
    return f"`neo supervise {flag}{name_option}`"


def format_start_hint(name: str = DEFAULT_NAME) -> str:
    return f"{format_supervise_command(name, '--detach')} starts it."


def token_file() -> Path:
    return data_dir() / "door/token"


def read_server_url() -> str | None:
    """Return the HTTP server's URL if it runs. A killed daemon's port may now be anyone's."""
    try:
        return _url_file().read_text("ascii").strip() if is_held("duty-door") else None
    except FileNotFoundError:
        return None


def publish_address(url: str, token: str) -> None:
    """Save the HTTP server's URL and token. Both are new each time that it starts."""
    write_private(token_file(), f"{token}\n".encode())
    write_private(_url_file(), f"{url}\n".encode())


def remove_address() -> None:
    for file in (_url_file(), token_file()):
        file.unlink(missing_ok=True)


def _url_file() -> Path:
    return data_dir() / "door/url"
