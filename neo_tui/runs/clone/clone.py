"""A clone that an agent has had its hands on. Git runs there only behind the sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from msgspec import Struct, field

from neo_tui.config.paths import real
from neo_tui.repo.files import SUBMODULE_MODE
from neo_tui.repo.git import Git, as_records
from neo_tui.runs.clone.inventory import Inventory, Stamp, files_at, stamp_of
from neo_tui.runs.clone.parts import Part, find_parts
from neo_tui.runs.clone.start import PATIENCE, Start
from neo_tui.runs.clone.trees import TOO_LARGE, is_large, is_on_disk, listed, stage, unstage
from neo_tui.runs.clone.uncommitted import uncommitted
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

    def checkouts(self) -> list[Part]:
        """List the top repository, and the submodules that the clone was made with."""
        top = Part("", self.start.base, None)
        inner = find_parts(self.start)[1:] if (self.folder / ".gitmodules").exists() else []
        return [top, *(p for p in inner if p.source and (self.folder / p.path / ".git").is_dir())]

    def loose_files(self) -> dict[str, Stamp]:
        """Find the files that git has not staged, ignored ones included, but none of a tool's."""
        paths = [part.path for part in self.checkouts()]
        entries = set()
        for path in paths:
            untracked = self.git(path).records("ls-files", "--others", "--modified", "--directory")
            entries |= {str(PurePath(path, name)) for name in (*untracked, *self.submodules(path))}
        names = (name for entry in entries - {*paths} for name in files_at(self.folder, entry))
        return {name: stamp_of(self.folder / name) for name in names}

    def own_files(self) -> set[str]:
        """Find the loose files that neither the setup, the checks nor a build made."""
        inventory, loose = Inventory.of(self.folder), self.loose_files()
        return {name for name, stamp in loose.items() if inventory.is_work(name, stamp)}

    def uncommitted(self, untracked: str) -> set[str]:
        """List the paths that `git status` does, in all of the checkouts."""
        return {
            str(PurePath(part.path, name))
            for part in self.checkouts()
            for name in uncommitted(self.git(part.path), untracked)
        }

    def reveal_edits(self) -> None:
        """Clear the assume-unchanged and skip-worktree bits, under which git overlooks an edit."""
        for part in self.checkouts():
            git = self.git(part.path)
            tags = {record[2:]: record[0] for record in git.records("ls-files", "-v")}
            assumed = [name for name, tag in tags.items() if tag.islower()]
            # One that is not on disk is left out by a sparse checkout, and was not deleted.
            skipped = [n for n, tag in tags.items() if tag in "Ss" and is_on_disk(git.folder / n)]
            for option, names in (
                ("--no-assume-unchanged", assumed),
                ("--no-skip-worktree", skipped),
            ):
                if names:
                    git.run("update-index", option, "-z", "--stdin", stdin=as_records(names))


def commit_leftovers(clone: Clone, message: str) -> list[str]:
    """Commit what the agent did not, if anything. Notes say what was left out."""
    clone.reveal_edits()
    git = clone.git()
    options = ("--porcelain", "--no-renames", "--untracked-files=all")
    states = {record[3:]: record[:2] for record in git.records("status", *options)}
    if "??" in states.values():
        own = by_repository(clone.own_files())
        states = {name: state for name, state in states.items() if state != "??" or name in own}
    new = {name for name, state in states.items() if "A" in state or state == "??"}
    reasons = {
        "they may hold secrets": {name for name in states if is_secret_file(PurePath(name))},
        # Their commits would be nowhere but here.
        "they are repositories": {n for n in states if os.path.lexists(clone.folder / n / ".git")},
        TOO_LARGE: {name for name in new if is_large(clone.folder / name)},
    }
    withheld = {name for names in reasons.values() for name in names}
    unstage(git, {name for name in withheld if states[name][0] not in " ?"})
    stage(git, {name for name, state in states.items() if state[1] != " "} - withheld)
    if git.run("diff-index", "--cached", "--name-only", "HEAD", "--"):
        git.run("commit", "--quiet", "--file=-", stdin=message.encode(errors="replace"))
    return [f"Not committed, as {why}: {listed(names)}." for why, names in reasons.items() if names]


def by_repository(names: set[str]) -> set[str]:
    """Replace the files of each nested repository by its folder, as `git status` names it."""
    folders = {f"{name}/".partition("/.git/")[0] + "/" for name in names if "/.git/" in f"{name}/"}
    return {next((it for it in sorted(folders) if name.startswith(it)), name) for name in names}


def clear_locks(clone: Clone) -> None:
    """After a crash, and only while nothing runs in the clone."""
    for part in find_parts(clone.start):
        own = real(clone.folder) / part.path / ".git"
        if real(own) == own:
            for folder, _, names in os.walk(own):
                for name in names:
                    if name.endswith(".lock"):
                        Path(folder, name).unlink(missing_ok=True)
