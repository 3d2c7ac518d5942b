"""Add a watch, change its mode, remove it. Each function blocks."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.repo.github.comments import read_comments
from neo_tui.repo.github.pulls import read_pull
from neo_tui.repo.github.releases import latest_release
from neo_tui.repo.github.remotes import remote_for
from neo_tui.repo.github.repository import (
    Repository,
    find_reference,
    find_repository,
    is_reference,
)
from neo_tui.safety.masking import Masker
from neo_tui.store.database import Database, transaction
from neo_tui.store.repositories import listed_repositories, repository_id, storable
from neo_tui.supervisor.notices import notify
from neo_tui.supervisor.watches import records
from neo_tui.supervisor.watches.feedback import bygone
from neo_tui.supervisor.watches.records import (
    RELEASES,
    USUAL_ROUNDS,
    Known,
    Mode,
    Watch,
    find_watch,
    list_watches,
)

MOST_WATCHES = 100
LONGEST_NOTE = 2_000


class Added(NamedTuple):
    watch: Watch
    is_new: bool  # if not, it is left as it was


def add_watch(
    db: Database,
    place: Place,
    subject: str,
    mode: Mode = "notify",
    note: str = "",
    rounds: int = USUAL_ROUNDS,
) -> Added:
    """`subject` is a pull request, or else a repository whose releases to watch."""
    if is_reference(subject) or "#" in subject or "/" not in subject or "/pull/" in subject:
        repository, number = find_reference(place.cwd, subject)
    else:
        repository = find_repository(place.cwd, subject.rstrip("/").removesuffix("/releases"))
        number = RELEASES
    checkout = _checkout_for(db, place, repository, number, mode, note)
    return _add(
        db, place, repository, number, note, mode=mode, max_rounds=rounds, repository_id=checkout
    )


def hand_over(db: Database, place: Place, pull: str, source: str, note: str = "") -> Added:
    """For other programs: such a watch only notifies, until the person gives it another mode."""
    if not (source := one_line(Masker(place).mask(storable(source)), 80)):
        raise UsageError("Say who hands it over, such as the name of your tool.")
    repository, number = find_reference(place.cwd, pull)
    added = _add(db, place, repository, number, note, source=source)
    if added.is_new:
        watch = added.watch
        advice = f"`neo watch mode {watch.id} prepare` lets neo work on it."
        detail = "\n".join(filter(None, [watch.note, watch.url, advice]))
        notify(db, watch.origin, f"{source} handed over {watch.subject}: {watch.title}", detail)
    return added


def set_mode(db: Database, place: Place, id: str, mode: Mode, rounds: int = USUAL_ROUNDS) -> Watch:
    """It gets that many more rounds. One that is under way asks, unless the mode is autopilot."""
    with records.holding((watch := find_watch(db, id)).id):
        if (watch := find_watch(db, watch.id)).ended:
            raise UsageError(f"{watch.subject} is {watch.ended}, so its watch has ended.")
        repository = Repository(watch.host, watch.name)
        place = (
            Place.at(Path(watch.folder)) if watch.folder and Path(watch.folder).is_dir() else place
        )
        checkout = _checkout_for(db, place, repository, watch.number, mode, watch.note)
        with transaction(db):
            records.update(
                db,
                watch.id,
                mode=mode,
                repository_id=checkout or watch.repository_id,
                max_rounds=watch.rounds + rounds,
                due_at=0,
                quiet=0,
            )
            _log(db, watch, "mode", f"Its mode is {mode}.")
    return find_watch(db, watch.id)


def remove_watch(db: Database, id: str) -> Watch:
    """A round that is under way is cancelled."""
    from neo_tui.supervisor.watches.delivery import abandon

    with records.holding((watch := find_watch(db, id)).id):
        if round := find_watch(db, watch.id).round:
            abandon(db, round)
        db.execute("DELETE FROM watches WHERE id = ?", (watch.id,))
        _log(db, watch, "removed", "The watch is removed.")
    return watch


def _add(
    db: Database, place: Place, repository: Repository, number: int, note: str, **terms: object
) -> Added:
    if len(note) > LONGEST_NOTE:
        raise UsageError(f"The note is over the limit of {LONGEST_NOTE:,} characters.")
    title, url, known = _as_it_stands(repository, number)
    mask, id = Masker(place).mask, os.urandom(4).hex()
    columns = {
        "id": id,
        "host": repository.host,
        "name": repository.name,
        "number": number,
        "title": mask(storable(title)),
        "url": url,
        "note": mask(storable(note.strip())),
        "created_at": time.time(),
        "known": records.encoded(known),
        "mode": "notify",
        "max_rounds": USUAL_ROUNDS,
        **terms,
    }
    with transaction(db):
        watches = list_watches(db)
        if same := next((each for each in watches if each.url.lower() == url.lower()), None):
            return Added(same, False)
        if len(watches) >= MOST_WATCHES:
            raise UsageError(f"There are {MOST_WATCHES} watches, the limit. Remove one first.")
        marks = ", ".join("?" * len(columns))
        db.execute(
            f"INSERT INTO watches ({', '.join(columns)}) VALUES ({marks})", [*columns.values()]
        )
        watch = find_watch(db, id)
        _log(db, watch, "added", f"Watched in {watch.mode} mode, for {watch.source or 'you'}.")
    return Added(watch, True)


def _as_it_stands(repository: Repository, number: int) -> tuple[str, str, Known]:
    """Its title and address, and what is no news."""
    if number == RELEASES:
        latest, url = latest_release(repository), f"https://{repository.host}/{repository.name}"
        return "", f"{url}/releases", Known(updated_at=latest.published_at if latest else "")
    if (pull := read_pull(repository, number)).state != "open":
        raise UsageError(f"{pull} is {pull.state}, so there is nothing to watch.")
    comments = read_comments(pull)
    seen = {each.key for each in comments}
    return (
        pull.title,
        pull.url,
        Known(pull.head, pull.updated_at, seen=seen, settled=bygone(comments)),
    )


def _checkout_for(
    db: Database, place: Place, repository: Repository, number: int, mode: Mode, note: str
) -> int | None:
    """Where its runs start: here, or else in a repository that neo knows."""
    if mode == "notify":
        return None
    if number == RELEASES:
        if mode == "autopilot":
            raise UsageError("A release has no branch to push to. Use prepare.")
        if not note.strip() or place.git_dir is None:
            raise UsageError(
                "To prepare for a release, add the watch in the repository to work on, "
                "with a --note that says what to do."
            )
        return repository_id(db, place)
    for each in _checkouts(db, place):
        with suppress(UsageError):
            remote_for(each.root, repository)
            return repository_id(db, each)
    raise UsageError(f"{mode} needs a clone of {repository}. Run this in one.")


def _checkouts(db: Database, here: Place) -> Iterator[Place]:
    others = (Place.at(path) for path in listed_repositories(db) if path.is_dir())
    return (place for place in chain([here], others) if place.git_dir)


def _log(db: Database, watch: Watch, kind: str, text: str) -> None:
    data = {"watch": watch.id, "url": watch.url, "source": watch.source}
    journal.write(db, watch.origin, f"watch.{kind}", f"{watch.subject}: {text}", **data)
