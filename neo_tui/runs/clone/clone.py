"""A clone that an agent has had its hands on. Git runs there only behind the sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from msgspec import Struct, field

from neo_tui.config.paths import real
from neo_tui.repo.files import SUBMODULE_MODE
from neo_tui.repo.git import Git, as_records
from neo_tui.runs.clone.parts import find_parts
from neo_tui.runs.clone.start import PATIENCE, Start
from neo_tui.runs.clone.trees import listed, stage
from neo_tui.safety.secret_files import is_secret_file


class Clone(Struct, frozen=True):
    """`prefix` and `env` are a cell's, in which the folder and its `.git` can be written and the
    `borrowed_folders` read. They are empty where there is no sandbox."""

    start: Start
    folder: Path
    prefix: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def git(self, submodule: str = "") -> Git:
        folder = self.folder / submodule
        # Or git would look further up for a `.git` that was deleted, and heed `core.worktree`.
        env = {**self.env, "GIT_DIR": str(folder / ".git"), "GIT_WORK_TREE": str(folder)}
        return Git(folder, env, ("commit.gpgSign=false",), PATIENCE, tuple(self.prefix))

    def stashes(self, submodule: str = "") -> list[str]:
        walk = ("--walk-reflogs", "--ignore-missing", "refs/stash", "--")
        return self.git(submodule).lines("rev-list", *walk)

    def submodules(self, within: str = "") -> list[str]:
        entries = self.git(within).records("ls-files", "--stage")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]


def commit_leftovers(clone: Clone, message: str) -> list[str]:
    """Commit what the agent did not, if anything. Notes say what was left out."""
    git = clone.git()
    options = ("--porcelain", "--no-renames", "--untracked-files=all")
    states = {record[3:]: record[:2] for record in git.records("status", *options)}
    secrets = {name for name in states if is_secret_file(PurePath(name))}
    # Their commits would be nowhere but here.
    nested = {name for name in states if os.path.lexists(clone.folder / name / ".git")}
    if unwanted := {name for name in secrets | nested if states[name][0] not in " ?"}:
        literal = as_records(f":(literal){name}" for name in unwanted)
        git.run("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=literal)
    stage(git, {name for name, state in states.items() if state[1] != " "} - secrets - nested)
    if git.run("diff-index", "--cached", "--name-only", "HEAD", "--"):
        git.run("commit", "--quiet", "--file=-", stdin=message.encode(errors="replace"))
    reasons = {"they may hold secrets": secrets, "they are repositories": nested}
    return [f"Not committed, as {why}: {listed(names)}." for why, names in reasons.items() if names]


def clear_locks(clone: Clone) -> None:
    """After a crash, and only while nothing runs in the clone."""
    for part in find_parts(clone.start):
        own = real(clone.folder) / part.path / ".git"
        if real(own) == own:
            for folder, _, names in os.walk(own):
                for name in names:
                    if name.endswith(".lock"):
                        Path(folder, name).unlink(missing_ok=True)
