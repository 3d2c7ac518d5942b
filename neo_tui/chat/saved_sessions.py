"""List, search, read, fork and export saved sessions, and keep the history of typed prompts."""

from itertools import count
from pathlib import Path

from neo_tui.chat.markdown_export import export_markdown
from neo_tui.chat.pickers import filter_sessions
from neo_tui.chat.prompt_history import load_prompts, save_prompt
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project, write_private
from neo_tui.session.catalog import SessionSummary, find_session, rename_session
from neo_tui.session.events import SavedEntry
from neo_tui.session.manage import delete_session, export_json, fork_session
from neo_tui.session.search import Hit, search
from neo_tui.session.store import END_POSITION, read_entries
from neo_tui.store.database import Database


class SavedSessions:
    def __init__(self, db: Database, project: Project) -> None:
        self._db, self._project = db, project

    def find(self, id: str) -> SessionSummary:
        return find_session(self._db, id)

    def matching(self, typed: str, everywhere: bool = False) -> list[SessionSummary]:
        return filter_sessions(self._db, None if everywhere else self._project, typed)

    def search(self, query: str, everywhere: bool = True) -> list[Hit]:
        return search(self._db, query, None if everywhere else self._project)

    def read(
        self, id: str, start: int = 0, stop: int = END_POSITION, last: int = -1
    ) -> list[SavedEntry]:
        return read_entries(self._db, id, start, stop, last=last)

    def fork(self, session: SessionSummary, stop: int = END_POSITION) -> str:
        return fork_session(self._db, self._project, session, stop)

    def rename(self, session: SessionSummary, title: str) -> str:
        """Rename a session, and return its title as it was saved."""
        if not title.strip():
            raise UsageError("Say what to call it: /rename TITLE.")
        rename_session(self._db, session.id, title)
        return self.find(session.id).title

    def delete(self, session: SessionSummary) -> None:
        delete_session(self._db, session.id)

    def export(self, session: SessionSummary, suffix: str) -> Path:
        """Write a session to a new file in the current folder, and return its path."""
        if not (render := {"md": export_markdown, "json": export_json}.get(suffix)):
            raise UsageError("Type /export md or /export json.")
        numbers = (f"-{number}" if number > 1 else "" for number in count(1))
        paths = (self._project.cwd / f"neo-{session.id}{number}.{suffix}" for number in numbers)
        path = next(path for path in paths if not path.exists())
        write_private(path, render(self._db, session).encode())
        return path

    def save_prompt(self, session_id: str, text: str) -> None:
        save_prompt(self._db, self._project, session_id, text)

    def load_prompts(self) -> list[str]:
        return load_prompts(self._db, self._project)
