"""The repositories that a clone borrows from: the user's own, and those of its submodules."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from neo_tui.config.paths import Place
from neo_tui.repo.files import SUBMODULE_MODE
from neo_tui.repo.fork_point import resolve
from neo_tui.repo.git import Git, GitError
from neo_tui.runs.clone.start import PATIENCE, Start, common_dir


class Part(Struct, frozen=True):
    path: str  # in the clone; empty for the top
    commit: str
    source: Path | None  # its git folder, if the user has one that holds the commit


def find_parts(start: Start) -> list[Part]:
    """Outermost first. They are read from the user's side, since a clone could name any folder."""
    source = common_dir(start.git)
    return list(_with_inner(Part("", start.base, source), source, start.git.folder))


def borrowed_folders(start: Start) -> list[Path]:
    """What git in the clone must be able to read, outside it."""
    if not start.borrows:
        return []
    folders = [part.source / "objects" for part in find_parts(start) if part.source]
    for folder in folders:  # The list grows as it is read.
        if (alternates := folder / "info/alternates").is_file():
            lines = os.fsdecode(alternates.read_bytes()).splitlines()
            further = ((folder / line).resolve() for line in lines if line[:1] not in ("", "#"))
            folders += [path for path in further if path.is_dir() and path not in folders]
    return [folder.resolve() for folder in folders]


def git_of(source: Path) -> Git:
    """For refs and objects only. A submodule's settings may name a work tree that is gone."""
    return Git(source, {"GIT_DIR": str(source), "GIT_WORK_TREE": str(source)}, timeout=PATIENCE)


def absent(git: Git, objects: Iterable[str]) -> list[str]:
    asked = "".join(f"{name}\n" for name in objects).encode()
    answers = git.lines("cat-file", "--batch-check", stdin=asked)
    return [answer.split()[0] for answer in answers if answer.endswith(" missing")]


def _with_inner(part: Part, source: Path, root: Path) -> Iterator[Part]:
    yield part
    for name, path, commit in _submodules(git_of(source), part.commit):
        whole = f"{part.path}/{path}".removeprefix("/")
        places = [] if ".." in Path(name).parts else [Path(f"{source}/modules/{name}")]
        if (root / whole / ".git").exists() and (own := Place.at(root / whole).common_dir):
            places.insert(0, own)
        found = next(
            (p for p in places if (p / "HEAD").is_file() and resolve(git_of(p), commit)), None
        )
        inner = Part(whole, commit, found)
        yield from _with_inner(inner, found, root) if found else [inner]


def _submodules(git: Git, commit: str) -> Iterator[tuple[str, str, str]]:
    """The name, path and commit of each."""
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
