"""Find the repositories that a clone borrows objects from: the user's own, and its submodules."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from neo_tui.config.paths import Project
from neo_tui.repo.files import SUBMODULE_MODE
from neo_tui.repo.fork_point import resolve_commit
from neo_tui.repo.git import Git, GitError
from neo_tui.runs.clone.start import GIT_TIMEOUT, StartPoint, find_common_dir


class SourceRepository(Struct, frozen=True):
    path: str  # in the clone; empty for the top
    commit: str
    source: Path | None  # its git folder, if the user has one that holds the commit


def find_source_repositories(start: StartPoint) -> list[SourceRepository]:
    """List the repository and its submodules, outermost first.

    They are read from the user's repository, since a clone could name any folder.
    """
    source = find_common_dir(start.git)
    return list(
        _walk_repositories(SourceRepository("", start.base, source), source, start.git.folder)
    )


def find_alternates(start: StartPoint) -> list[Path]:
    """List the object folders outside the clone that its git must be able to read."""
    if not start.borrows:
        return []
    folders = [part.source / "objects" for part in find_source_repositories(start) if part.source]
    for folder in folders:  # The list grows as it is read.
        if (alternates := folder / "info/alternates").is_file():
            lines = os.fsdecode(alternates.read_bytes()).splitlines()
            further = ((folder / line).resolve() for line in lines if line[:1] not in ("", "#"))
            folders += [path for path in further if path.is_dir() and path not in folders]
    return [folder.resolve() for folder in folders]


def open_git_dir(source: Path) -> Git:
    """Return a `Git` for refs and objects only, since a submodule's work tree may be gone."""
    return Git(source, {"GIT_DIR": str(source), "GIT_WORK_TREE": str(source)}, timeout=GIT_TIMEOUT)


def find_missing_objects(git: Git, objects: Iterable[str]) -> list[str]:
    asked = "".join(f"{name}\n" for name in objects).encode()
    answers = git.lines("cat-file", "--batch-check", stdin=asked)
    return [answer.split()[0] for answer in answers if answer.endswith(" missing")]


def _walk_repositories(
    part: SourceRepository, source: Path, root: Path
) -> Iterator[SourceRepository]:
    yield part
    for name, path, commit in _list_submodules(open_git_dir(source), part.commit):
        whole = f"{part.path}/{path}".removeprefix("/")
        candidates = [] if ".." in Path(name).parts else [Path(f"{source}/modules/{name}")]
        if (root / whole / ".git").exists() and (own := Project.at(root / whole).common_dir):
            candidates.insert(0, own)
        found = next(
            (
                p
                for p in candidates
                if (p / "HEAD").is_file() and resolve_commit(open_git_dir(p), commit)
            ),
            None,
        )
        inner = SourceRepository(whole, commit, found)
        yield from _walk_repositories(inner, found, root) if found else [inner]


def _list_submodules(git: Git, commit: str) -> Iterator[tuple[str, str, str]]:
    """Yield the name, path and commit of each submodule."""
    asked = ("--blob", f"{commit}:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    try:
        settings = [record.partition("\n") for record in git.records("config", *asked)]
    except GitError:
        return  # There is no such file.
    names = {
        path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in settings
    }
    for entry in git.records("ls-tree", "-r", "-d", "--full-tree", commit):
        info, _, path = entry.partition("\t")
        if info.startswith(SUBMODULE_MODE) and path in names:
            yield names[path], path, info.split()[2]
