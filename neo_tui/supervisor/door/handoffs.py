"""All that can come through the door. None of it starts a run, answers a decision or pushes."""

from typing import Annotated

from msgspec import Meta, Struct, field

from neo_tui.config.errors import UsageError
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database, transaction
from neo_tui.supervisor import mail
from neo_tui.supervisor.names import checked
from neo_tui.supervisor.notices import HEADLINE_LENGTH, notify
from neo_tui.supervisor.records import find_supervisor
from neo_tui.supervisor.station import Station
from neo_tui.supervisor.watches.control import hand_over

Words = Annotated[str, Meta(pattern=r"\S")]


class Handoff(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: Annotated[Words, Meta(max_length=80)] = field(name="from")


class Message(Handoff, frozen=True):
    text: Words
    to: str | None = None  # a supervisor's name

    def take(self, db: Database, station: Station) -> dict[str, object]:
        name = self.to or station.name
        if name != station.name and not find_supervisor(db, checked(name)).started_at:
            raise UsageError(f"There is no supervisor {name}. Leave out `to` for {station.name}.")
        return {"id": mail.post(db, name, station.place, self.text, self.source)}


class Notification(Handoff, frozen=True):
    text: Words

    def take(self, db: Database, station: Station) -> dict[str, object]:
        # The entry is about no repository, so the journal would not read the station's files.
        source, text = station.masker.mask_all((one_line(self.source, 80), self.text.strip()))
        headline = f"From {source}: {text}"
        with transaction(db):
            journal.write(db, Origin(), "handoff.notification", headline, source=source)
            is_short = one_line(headline, HEADLINE_LENGTH) == headline
            return {"id": notify(db, Origin(), headline, "" if is_short else text).id}


class Watch(Handoff, frozen=True):
    pr: Words
    note: str = ""

    def take(self, db: Database, station: Station) -> dict[str, object]:
        if "/" not in self.pr:  # A bare number would be one of wherever the daemon was started.
            raise UsageError("Give `pr` as OWNER/REPO#N, or as its URL.")
        watch, is_new = hand_over(db, station.place, self.pr, self.source, self.note)
        return {"id": watch.id, "url": watch.url, "mode": watch.mode, "new": is_new}


HANDOFFS: dict[str, type[Message | Notification | Watch]] = {
    "/messages": Message,
    "/notifications": Notification,
    "/watches": Watch,
}
