"""A supervisor's live view, line by line. Each line that is typed goes to it as a message."""

import sys
import threading
from collections.abc import Callable
from contextlib import closing

from neo_tui.chat.terminal_input import is_command
from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project
from neo_tui.journal.entries import JournalEntry, newest_entry_id
from neo_tui.store.database import Database, connect
from neo_tui.supervisor.messages import POLL_SECONDS, read_activity, send_user_message
from neo_tui.supervisor.store import find_supervisor

INITIAL_ENTRIES = 10  # entries that it opens with


def forward_stdin(name: str, project: Project, complain: Callable[[str], None]) -> threading.Event:
    """Send each line of stdin to a supervisor, from a thread.

    Return an event that is set when the user ends the input of a terminal.
    """
    left = threading.Event()

    def pass_lines_on() -> None:
        with closing(connect()) as db:
            for line in sys.stdin.buffer:
                words = line.decode("utf-8-sig", "replace").strip()
                try:
                    if is_command(words):
                        complain("That belongs in a chat. Type a message here, or Ctrl+C to leave.")
                    elif words:
                        send_user_message(db, name, project, words)
                except NeoError as error:
                    complain(str(error))
        if sys.stdin.isatty():
            left.set()

    threading.Thread(target=pass_lines_on, daemon=True).start()
    return left


def follow_activity(
    db: Database, name: str, show: Callable[[JournalEntry], None], left: threading.Event | None
) -> None:
    """Show a supervisor's activity until it stops, or the user has left."""
    left, shown, seen = left or threading.Event(), 0, -1
    while True:
        is_running = find_supervisor(db, name).is_running
        if (newest := newest_entry_id(db)) != seen:
            for entry in read_activity(
                db, name, after=shown, last=INITIAL_ENTRIES if seen < 0 else -1
            ):
                show(entry)
                shown = entry.id
            seen = newest
        if not is_running or left.wait(POLL_SECONDS):
            return
