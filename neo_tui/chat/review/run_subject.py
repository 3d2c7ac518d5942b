"""A background run's own work, as something to review."""

from contextlib import closing
from pathlib import Path

from neo_tui.chat.review.subjects import Subject, commit_subject
from neo_tui.runs import control
from neo_tui.runs.brief import read_brief
from neo_tui.store.database import connect


def run_subject(id: str) -> Subject:
    with closing(connect()) as db:
        files, start = control.diff(db, id), read_brief(db, id).start
    return commit_subject(Path(start.root), f"Run {id}", files, start.tip())
