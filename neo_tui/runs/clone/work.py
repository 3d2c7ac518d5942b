"""A run's own work, as it has come home: without what it started from or was given."""

from neo_tui.repo.changes import Commit
from neo_tui.repo.diff import ChangedFile, diff_files
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.trees import holding


def own_diff(start: Start) -> list[ChangedFile]:
    with holding(start.git, start.tip()) as git:
        names = git.run("ls-files", "-z")
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin=names)  # none on disk
        return diff_files(git, start.base)


def own_commits(start: Start) -> list[Commit]:
    """Newest first."""
    options = ("-z", "--first-parent", "--encoding=UTF-8", "--format=%H %s")
    log = start.git.run("log", *options, f"{start.base}..{start.tip()}", "--")
    return [Commit(*entry.split(" ", 1)) for entry in log.decode(errors="replace").split("\0")[:-1]]
