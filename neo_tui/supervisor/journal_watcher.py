"""Wait for the journal's next entry. One cheap poll serves all waiters."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from neo_tui.store.database import Database

POLL_SECONDS = 0.25


def newest_entry_id(db: Database) -> int:
    """Return the id of the newest entry. It never decreases, even when entries are erased."""
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'journal'").fetchone()
    return int(row[0]) if row else 0


class JournalWatcher:
    """Wakes services on new entries. Read `newest`, do the work, then `wait_past` that id."""

    def __init__(self, db: Database) -> None:
        self.newest = newest_entry_id(db)
        self._db, self._changed = db, asyncio.Event()

    async def wait_past(self, id: int, within: float | None = None) -> None:
        """Wait until the journal has an entry after `id`, or `within` seconds have passed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                while self.newest <= id:
                    await self._changed.wait()

    async def poll_forever(self) -> NoReturn:
        while True:
            if (newest := newest_entry_id(self._db)) != self.newest:
                self.newest = newest
                self._changed.set()
                self._changed.clear()
            await asyncio.sleep(POLL_SECONDS)
