"""Tell what has changed, of all that a session was given at its start."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISREG

from neo_tui.agent.messages import Prompt
from neo_tui.config.paths import Place
from neo_tui.memory.notes import Reach, last_change, notes_with
from neo_tui.memory.recall import recall
from neo_tui.session.context import Context
from neo_tui.session.entries import Forgot, decode_entry, kind_of
from neo_tui.session.instructions import MAX_BYTES, soul_file, standing_files
from neo_tui.session.log import Log
from neo_tui.skill.discovery import candidates
from neo_tui.store.database import Database


class Staleness:
    """Files count by their content, which is read again only when `stat` shows a change."""

    def __init__(self, db: Database, place: Place, log: Log) -> None:
        self._db, self._place, self._log = db, place, log
        self._files: dict[Path, tuple[tuple[int, ...], bytes]] = {}
        self._memory_as_of = 0.0
        self._newer: list[str] = []

    def digests(self) -> dict[str, str]:
        return {
            "instructions": self._digest(standing_files(self._place)),
            "SOUL.md": self._digest([soul_file()]),
            "skills": self._digest(path for path, _, _ in candidates(self._place)),
        }

    def changes(self, context: Context) -> list[str]:
        then = context.opening.sources
        changed = [name for name, now in self.digests().items() if then.get(name, now) != now]
        loaded = context.recalled.versions if context.recalled else {}
        return changed + ["memory"] * (self._any_changed(loaded) or self._any_missed(loaded))

    def _digest(self, paths: Iterable[Path]) -> str:
        return hashlib.sha256(b"".join(map(self._digest_of, paths))).hexdigest()[:12]

    def _digest_of(self, path: Path) -> bytes:
        try:
            if not S_ISREG((status := path.stat()).st_mode):
                return b""
            stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
            if path not in self._files or self._files[path][0] != stamp:
                with path.open("rb") as file:
                    self._files[path] = stamp, hashlib.sha256(file.read(MAX_BYTES + 1)).digest()
        except OSError:
            return b""
        return self._files[path][1]

    def _any_changed(self, loaded: dict[str, float]) -> bool:
        """Whether a note that it was given has expired, or someone else changed or forgot it."""
        notes = notes_with(self._db, "id", loaded)
        if gone := loaded.keys() - {note.id for note in notes}:
            own = [each.entry for each in self._log.read(kinds=[Forgot])]
            if any(Forgot(id) not in own for id in gone):
                return True
        return any(
            note.expired or note.updated_at != loaded[note.id]
            for note in notes
            if note.session_id != self._log.id
        )

    def _any_missed(self, loaded: dict[str, float]) -> bool:
        """Whether its first message would now recall a note that someone else has written since."""
        if (latest := last_change(self._db)) != self._memory_as_of:
            self._memory_as_of, self._newer = latest, self._newer_notes(latest)
        newer = notes_with(self._db, "id", self._newer)
        return any(note.id not in loaded and not note.expired for note in newer)

    def _newer_notes(self, latest: float) -> list[str]:
        first = self._db.execute(
            "SELECT created_at, body FROM entries WHERE session_id = ? AND kind = ?"
            " ORDER BY position LIMIT 1",
            (self._log.id, kind_of(Prompt)),
        ).fetchone()
        if first is None or (began := first["created_at"]) > latest:
            return []
        prompt = decode_entry(first["body"])
        assert isinstance(prompt, Prompt)
        notes = recall(self._db, Reach.of(self._db, self._place), prompt.typed)
        return [n.id for n in notes if n.updated_at > began and n.session_id != self._log.id]
