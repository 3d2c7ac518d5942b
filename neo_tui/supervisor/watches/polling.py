"""Look at each watch when it is due: soon after a change, and ever more rarely without one."""

import time
from contextlib import suppress
from functools import partial
from typing import NoReturn

from neo_tui.config.errors import UsageError
from neo_tui.repo.github.gh import NoAccess, RateLimited
from neo_tui.store.database import Database
from neo_tui.store.threads import off_loop
from neo_tui.supervisor.station import Station, reason_of
from neo_tui.supervisor.watches.delivery import can_go_on
from neo_tui.supervisor.watches.look import Look
from neo_tui.supervisor.watches.pulls import look_at_pull
from neo_tui.supervisor.watches.records import Watch, find_watch, holding, list_watches, update
from neo_tui.supervisor.watches.releases import look_at_releases

FIRST_DELAY = 30.0  # seconds, doubled by each look that finds nothing or fails
LONGEST_DELAY = 600.0
RELEASES_SLOWER = 6
PATIENCE = 3  # failures in a row before the person hears of one that may pass


async def serve(station: Station) -> NoReturn:
    """One at a time, as GitHub asks of its clients."""
    while True:
        seen, watches = station.pulse.newest, list_watches(station.db)
        if due := [each for each in watches if _is_due(station.db, each)]:
            first = min(due, key=lambda each: each.due_at)
            with suppress(UsageError):  # It has just been removed.
                await off_loop(partial(look_at, id=first.id, agent=station.origin.agent))
        else:
            wait = min((each.due_at - time.time() for each in watches), default=None)
            await station.pulse.past(seen, within=wait and min(wait, FIRST_DELAY))


def look_at(db: Database, id: str, agent: str | None = None) -> list[str]:
    """Returns the news. A failure becomes the watch's `error`. This blocks."""
    with holding(id):
        if (watch := find_watch(db, id)).ended:
            return []
        look = Look(db, watch, agent)
        try:
            (look_at_pull if watch.number else look_at_releases)(look)
        except Exception as error:  # One watch's fault stops no other.
            _put_off(Look(db, find_watch(db, id), agent), error)  # from what was last saved
            return look.said
        quiet = 0 if look.found_change else watch.quiet + 1
        look.save(quiet=quiet, failures=0, error=None, due_at=_after(watch, quiet))
        return look.said


def _is_due(db: Database, watch: Watch) -> bool:
    if watch.due_at <= time.time():
        return True
    return watch.round is not None and not watch.error and can_go_on(db, watch.round)


def _put_off(look: Look, error: Exception) -> None:
    watch, reason = look.watch, look.clean(reason_of(error))
    if isinstance(error, RateLimited):
        until = max(error.until + 1, time.time() + FIRST_DELAY)
        for each in _on_host(look):
            update(look.db, each.id, due_at=max(each.due_at, until), error=reason, quiet=0)
        look.tell("limited", reason, aloud=False)
        return look.save()
    failures, needs_person = watch.failures + 1, isinstance(error, NoAccess | UsageError)
    if reason != watch.error if needs_person else failures == PATIENCE:
        is_told = any(each.error == reason for each in _on_host(look) if each.id != watch.id)
        look.tell("error", reason, aloud=not (is_told and isinstance(error, NoAccess)))
    look.save(failures=failures, error=reason, quiet=0, due_at=_after(watch, failures))


def _on_host(look: Look) -> list[Watch]:
    return [each for each in list_watches(look.db) if each.host == look.watch.host]


def _after(watch: Watch, doublings: int) -> float:
    delay = min(FIRST_DELAY * 2.0 ** min(doublings, 20), LONGEST_DELAY)
    return time.time() + delay * (1 if watch.number else RELEASES_SLOWER)
