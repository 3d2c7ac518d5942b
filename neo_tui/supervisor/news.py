"""The duty that turns the end of a run, or an answer, into news for the model."""

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.config.wording import dollars, literal
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import Decision, mark_used
from neo_tui.runs import control
from neo_tui.runs.records import LIVE, Run, mark_reported, notice_deaths
from neo_tui.runs.report import report_of
from neo_tui.store.database import transaction
from neo_tui.store.threads import off_loop
from neo_tui.supervisor.mail import ANSWERED, NEWS
from neo_tui.supervisor.records import update
from neo_tui.supervisor.requests import (
    Launch,
    Question,
    Raise,
    Terms,
    is_from_outside,
    settle,
    unsettled,
)
from neo_tui.supervisor.starting import run_if_kept
from neo_tui.supervisor.station import LONGEST_SLEEP, Station, reason_of

MOST_CHARACTERS = 8_000  # of a report. The `runs` tool has the rest.

_MINE = "SELECT id FROM runs WHERE chat_id = ? AND reported = 0 AND parent_id IS NULL AND status"
_STOPPED = ("completed", "failed", "cancelled", "interrupted")


async def serve(station: Station) -> NoReturn:
    db = station.db
    while True:
        seen = station.pulse.newest
        for decision, terms in unsettled(db, station.name):
            if decision.status != "pending":
                await _settle(station, decision, terms)
        # Anyone's, since a webhook may await that too.
        notice_deaths(
            db, [id for (id,) in db.execute(f"SELECT id FROM runs WHERE status IN {LIVE}")]
        )
        stopped = db.execute(f"{_MINE} IN {_STOPPED} ORDER BY rowid", (station.origin.agent,))
        for (id,) in stopped.fetchall():
            if run := run_if_kept(db, id):
                await _tidy(run)
                _report(station, run)
        await station.pulse.past(seen, LONGEST_SLEEP)


async def _tidy(run: Run) -> None:
    """Schedules and scouts come round for ever, so their clones would fill the disk."""
    if run.status == "completed" and not run.meta.get("chosen"):
        with suppress(NeoError, OSError):  # It holds work that is nowhere else, so it stays.
            await off_loop(lambda db: control.drop_clone(db, run))


def _report(station: Station, run: Run) -> None:
    """The model is not paid to read of runs that it did not choose, such as a schedule's."""
    db, origin = station.db, station.origin._replace(run_id=run.id)
    with transaction(db):
        if not db.execute(f"{_MINE} = ? AND id = ?", (origin.agent, run.status, run.id)).fetchone():
            return  # It has been resumed since.
        mark_reported(db, run.id)
        text = f"Run {run.id} {run.status}: {run.title}"
        journal.write(db, origin, "supervisor.run", text, status=run.status, **run.meta)
        if run.meta.get("chosen"):
            away = run.repository_id != origin.repository_id
            words = report_of(run)[:MOST_CHARACTERS] + f"\n\nIn {literal(run.cwd)}" * away
            journal.write(db, origin, NEWS, run.id, words=words, wakes=run.status != "cancelled")


async def _settle(station: Station, decision: Decision, terms: Terms) -> None:
    """A yes is forgotten only once its run is saved, so that no crash loses it."""
    db = station.db
    if isinstance(terms, Launch) and decision.given == "yes":
        if not decision.used:
            with transaction(db):
                _hear(station, decision, terms)
                mark_used(db, decision.id)
        await _launch(station, decision, terms)
        settle(db, decision)
    else:
        with transaction(db):
            _hear(station, decision, terms)
            settle(db, decision)


def _hear(station: Station, decision: Decision, terms: Terms) -> None:
    """Only a person's answer allows anything, or is worth a turn. An expiry is neither."""
    if decision.given is not None:
        is_own_yes = decision.given == "yes" and not is_from_outside(terms)
        is_say = is_own_yes or isinstance(terms, Question)
        station.note(ANSWERED, f"{decision.question} {decision.said}", is_say=is_say)
    match terms, decision.given:
        case Raise(day, usd), "yes":
            update(station.db, station.name, raised_day=day, raised_usd=usd)
            _break(station, f"Today's cap is now {dollars(usd)}.", wakes=True)
        case Launch(), "yes":
            pass
        case Question() | Launch(from_outside=False), given:
            said = f"The user answered: {decision.said}" if given else "Nobody answered in time."
            _break(station, f"{decision.question}\n\n{said}", wakes=given is not None)


async def _launch(station: Station, decision: Decision, launch: Launch) -> None:
    try:
        run = await station.dispatch_once(Place.at(Path(launch.folder)), launch.order, decision.id)
    except Exception as error:
        problem = f"The run of decision {decision.id} did not start."
        station.warn("supervisor.failed", problem, reason_of(error))
        if not launch.from_outside:
            _break(station, f"{problem} {reason_of(error)}", wakes=True)
    else:
        _break(station, f"The user agreed to decision {decision.id}: run {run.id} began.", False)


def _break(station: Station, text: str, wakes: bool) -> None:
    # Markdown's escapes would disguise a secret from the journal.
    station.note(NEWS, text, words=literal(station.masker.mask(text)), wakes=wakes)
