"""Make a run's clone. It appears whole or not at all, so making it can always be tried again."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, abbreviate, delete_folder
from neo_tui.repo.branch import LOCAL, read_head
from neo_tui.repo.fork_point import find_default_branch
from neo_tui.repo.git import Git, GitError
from neo_tui.runs.clone.copies import copy_ignored
from neo_tui.runs.clone.home import ASIDE
from neo_tui.runs.clone.inventory import Inventory, stamp_of
from neo_tui.runs.clone.parts import Part, find_parts, git_of
from neo_tui.runs.clone.setup import MADE_BY_SETUP
from neo_tui.runs.clone.start import PATIENCE, Start
from neo_tui.runs.clone.trees import LARGE_FILE, filtered_among, listed
from neo_tui.runs.clone.uncommitted import identity

BORROWED_FILES = ("shallow", "info/exclude")
_SETTINGS = {"commit.gpgSign": "false", "tag.gpgSign": "false", "gc.auto": "0"}
_ORIGIN = "refs/remotes/origin/"


def create_clone(start: Start, folder: Path, copy: Sequence[str] = ()) -> list[str]:
    """Notes on what the clone lacks. One that is already there is left as it is.

    One that was removed is made again with the work that had come home.
    """
    try:
        if folder.is_dir() and any(folder.iterdir()):
            return []
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Each try has a new name, since the git of a killed one may still be writing.
        draft_name = f".{folder.name}.draft-"
        for stale in folder.parent.glob(f"{glob.escape(draft_name)}*"):
            delete_folder(stale)
        draft = Path(tempfile.mkdtemp(prefix=draft_name, dir=folder.parent)).resolve()
        try:
            copied, notes = _fill(start, draft, copy)
            if copied:
                Inventory({name: ("copy", stamp_of(draft / name)) for name in copied}).save(folder)
            draft.rename(folder)
        finally:
            delete_folder(draft)
    except OSError as error:
        raise NeoError(f"Cannot make a clone at {abbreviate(folder)}: {error}.") from None
    return notes


def _fill(start: Start, draft: Path, copy: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the ignored files that were copied, and notes on what the clone lacks."""
    settings = _SETTINGS | identity(start.git)
    parts = find_parts(start)
    for part in parts:
        if part.source:
            commit = part.commit if part.path else start.tip()
            _check_out(part.source, commit, draft / part.path, settings)
    git = Git(draft, timeout=PATIENCE)
    git.run("update-ref", LOCAL + start.branch, "HEAD")
    git.run("symbolic-ref", "HEAD", LOCAL + start.branch)
    _copy_refs(start, git)
    if not start.borrows:
        for part in parts:
            if part.source:
                _dissociate(draft / part.path, part.commit)

    copied, notes = copy_ignored(start.git, draft, copy)
    rules = [*MADE_BY_SETUP, *("/" + re.sub(r"[*?\[\\\s]", "?", name) for name in copied)]
    with (draft / ".git/info/exclude").open("ab") as file:
        file.write(os.fsencode("".join(f"\n{rule}" for rule in rules) + "\n"))
    _add_hook(draft / ".git/hooks/pre-commit")
    return copied, notes + shortcomings(start, parts)


def _add_hook(hook: Path) -> None:
    """Keep a very large file out of the agent's own commits, as after `git add -A`."""
    script = Path(__file__).with_name("pre-commit.sh").read_text("utf-8")
    hook.parent.mkdir()
    hook.write_text(script.replace("LARGE_FILE", str(LARGE_FILE)))
    hook.chmod(0o755)


def shortcomings(start: Start, parts: Sequence[Part]) -> list[str]:
    notes = []
    if missing := [part.path for part in parts if not part.source]:
        notes.append(
            f"These submodules are empty in the clone: {listed(missing)}. "
            "`git submodule update --init --recursive` fetches them for later runs."
        )
    every_file = ("-r", "--name-only", "--full-tree", start.base)
    names = start.git.records("ls-tree", *every_file) if start.git.filters() else ()
    if names and (stored := filtered_among(start.git, names)):
        notes.append(
            "A clone runs no git filters, so it has these files as git stores them "
            f"(for Git LFS, as pointers): {listed(stored)}."
        )
    return notes


def _check_out(source: Path, commit: str, folder: Path, settings: dict[str, str]) -> None:
    """Not `git clone --shared`, which silently copies everything from a shallow source."""
    folder.mkdir(parents=True, exist_ok=True)
    git, own = Git(folder, timeout=PATIENCE), folder / ".git"
    hashing = git_of(source).lines("rev-parse", "--show-object-format")[0]
    git.run("init", "--template=", f"--object-format={hashing}")
    (own / "objects/info/alternates").write_bytes(bytes(source / "objects") + b"\n")
    (own / "info").mkdir()
    for name in BORROWED_FILES:
        with suppress(FileNotFoundError):
            shutil.copyfile(source / name, own / name)
    if git_of(source).filters():
        (own / "info/attributes").write_text("* -filter\n")  # so that every git here agrees
    for name, value in settings.items():
        git.run("config", "--", name, value)
    git.run("update-ref", "--no-deref", "HEAD", commit)
    try:
        git.run("read-tree", "--reset", "-u", "HEAD")
        if absent := git.records("ls-files", "--deleted"):  # It can fail with a status of 0.
            raise GitError(f"git could not check out {listed(absent)}.")
    except GitError:
        if not any(source.glob("objects/pack/*.promisor")):
            raise
        raise NeoError(
            "This is a partial clone, and it lacks files that a run needs. Fetch them with "
            f"`git archive {commit[:12]} >/dev/null`, and try again."
        ) from None


def _dissociate(folder: Path, base: str) -> None:
    """Copy the objects that a clone's refs and base lead to, and stop borrowing the others."""
    objects = folder / ".git/objects"
    options = ("--all", "--quiet", "--missing=allow-any")  # The source may be a partial clone.
    git = Git(folder, timeout=PATIENCE)
    git.run("pack-objects", *options, str(objects / "pack/pack"), stdin=f"{base}\n".encode())
    (objects / "info/alternates").unlink()


def _default_branch(start: Start) -> tuple[str, str] | None:
    """Its name and commit. A clone that does not borrow gets only the history that they share."""
    default = find_default_branch(start.git, read_head(Place.at(start.git.folder)))
    if not default or start.borrows:
        return default
    shared = start.git.lines("merge-base", default[1], start.base, may_miss=True)
    return (default[0], shared[0]) if shared else None


def users_refs(start: Start) -> dict[str, str]:
    """The user's branches to compare with, and the tags from which builds take a version."""
    shape = "--format=%(refname) %(objectname)"
    branches = start.git.lines("for-each-ref", shape, LOCAL) if start.borrows else []
    tags = start.git.lines("for-each-ref", shape, f"--merged={start.base}", "refs/tags/")
    refs = dict(line.split(" ") for line in (*branches, *tags))
    if default := _default_branch(start):
        refs.setdefault(LOCAL + default[0], default[1])
    return refs


def _copy_refs(start: Start, clone: Git) -> None:
    refs = {re.sub(f"^{LOCAL}", _ORIGIN, n): c for n, c in users_refs(start).items()}
    if default := _default_branch(start):
        clone.run("symbolic-ref", f"{_ORIGIN}HEAD", _ORIGIN + default[0])
    # What an earlier clone set aside stays at home only while the clone still has it.
    refs |= {f"{LOCAL}aside-{c[:12]}": c for n, c in start.refs().items() if n.startswith(ASIDE)}
    orders = "".join(f"create {name} {commit}\n" for name, commit in refs.items())
    clone.run("update-ref", "--stdin", stdin=os.fsencode(orders))
