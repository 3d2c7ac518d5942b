"""The duty that turns the end of a run, or an answer, into news for the model."""

from pathlib import Path
from typing import NoReturn

from neo_tui.config.paths import Place
from neo_tui.config.wording import dollars, literal
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import Decision
from neo_tui.runs.records import LIVE, Run, find_run, mark_reported, notice_deaths
from neo_tui.runs.report import report_of
from neo_tui.store.database import transaction
from neo_tui.supervisor.mail import NEWS
from neo_tui.supervisor.records import update
from neo_tui.supervisor.requests import Launch, Question, Raise, Terms, settle, unsettled
from neo_tui.supervisor.station import LONGEST_SLEEP, Station, reason_of

MOST_CHARACTERS = 8_000  # of a report. The `runs` tool has the rest.

_MINE = "SELECT id FROM runs WHERE chat_id = ? AND reported = 0 AND parent_id IS NULL AND status"
_STOPPED = ("completed", "failed", "cancelled", "interrupted")


async def serve(station: Station) -> NoReturn:
    db, me = station.db, (station.origin.agent,)
    while True:
        seen = station.pulse.newest
        for decision, terms in unsettled(db, station.name):
            if decision.status != "pending":
                with transaction(db):  # First, so that no crash can start a run twice.
                    _settle(station, decision, terms)
                if isinstance(terms, Launch) and decision.given == "yes":
                    await _launch(station, decision, terms)
        notice_deaths(db, [id for (id,) in db.execute(f"{_MINE} IN {LIVE}", me)])
        for (id,) in db.execute(f"{_MINE} IN {_STOPPED} ORDER BY rowid", me).fetchall():
            _report(station, find_run(db, id))
        await station.pulse.past(seen, LONGEST_SLEEP)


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


def _settle(station: Station, decision: Decision, terms: Terms) -> None:
    """Only a person's answer allows anything, or is worth a turn. An expiry is neither."""
    settle(station.db, decision)
    if decision.given is not None:
        station.note("supervisor.answered", f"{decision.question} {decision.said}")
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
        run, _ = await station.dispatch(Place.at(Path(launch.folder)), launch.order)
    except Exception as error:
        problem = f"The run of decision {decision.id} did not start."
        station.warn("supervisor.failed", problem, reason_of(error))
        if not launch.from_outside:
            _break(station, f"{problem} {reason_of(error)}", wakes=True)
    else:
        _break(station, f"The user agreed to decision {decision.id}: run {run.id} began.", False)


def _break(station: Station, text: str, wakes: bool) -> None:
    station.note(NEWS, text, words=literal(station.masker.mask(text)), wakes=wakes)
