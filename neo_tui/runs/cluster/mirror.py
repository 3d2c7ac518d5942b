"""On a node: the commits that it has been sent, and each run's stand-in for the user's repository.

A stand-in has the user's refs and borrows the mirror's objects. So a clone is made from it, and
judged against it, by the same code as at home.
"""

import fcntl
import os
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.paths import Place, data_dir, delete_folder
from neo_tui.repo.git import Git
from neo_tui.runs.clone.create import create_clone
from neo_tui.runs.clone.parts import absent, borrowed_folders, git_of
from neo_tui.runs.clone.start import PATIENCE, Start
from neo_tui.safety.clone_place import ClonePlace

MOST_PACKS = 50
BUNDLE, COPIES = "incoming.bundle", "copies.tar"


class Source(Struct, frozen=True):
    """One of the user's repositories: the top one, or a submodule."""

    path: str  # in the clone
    key: str  # of its mirror
    hashing: str
    refs: Mapping[str, str]
    files: Mapping[str, bytes]  # of its git folder: `shallow` and `info/exclude`

    @property
    def mirror(self) -> Path:
        return data_dir().resolve() / "cluster/mirrors" / self.key


class Lack(Struct, frozen=True):
    lock: int
    missing: list[str]
    held: list[str]  # with all their history


def folder_of(run_id: str) -> Path:
    return data_dir().resolve() / "cluster/runs" / run_id


def clear_for(run_id: str) -> None:
    """Make an empty folder for the run. An earlier clone of it may hold work, so that is kept."""
    data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    if mark := mark_of(run_id):
        folder_of(run_id).rename(folder_of(f"{run_id}-{mark}"))
    remove(run_id)
    folder_of(run_id).mkdir(mode=0o700, parents=True)


def append(run_id: str, name: str, chunk: bytes) -> None:
    with (folder_of(run_id) / name).open("ab") as file:
        file.write(chunk)


def open_mirror(source: Source) -> Lack:
    """It stays locked until `close_mirror`, so that runs which start together send it once."""
    source.mirror.mkdir(mode=0o700, parents=True, exist_ok=True)
    fcntl.flock(lock := os.open(source.mirror, os.O_RDONLY), fcntl.LOCK_EX)
    Git(source.mirror).run("init", "--bare", "--template=", f"--object-format={source.hashing}")
    if shallow := source.files.get("shallow"):
        (source.mirror / "shallow").write_bytes(shallow)
    git = git_of(source.mirror)
    held = git.lines("for-each-ref", "--format=%(objectname)")
    return Lack(lock, absent(git, set(source.refs.values())), held)


def close_mirror(run_id: str, source: Source, lack: Lack) -> None:
    try:
        if lack.missing:
            git, bundle = git_of(source.mirror), folder_of(run_id) / BUNDLE
            git.run("bundle", "unbundle", str(bundle))
            bundle.unlink()
            _point(git, {f"refs/sent/{commit}": commit for commit in lack.missing})
            if len(list(source.mirror.glob("objects/pack/*.pack"))) > MOST_PACKS:
                git.run("repack", "-a", "-d", "--keep-unreachable", "--quiet")
    finally:
        os.close(lack.lock)


def stand_in(start: Start) -> Start:
    folder = str(folder_of(start.run_id) / "source")
    return replace(start, root=folder, repository=folder)


def make_clone(start: Start, sources: Sequence[Source], identity: Mapping[str, str]) -> None:
    start, top = stand_in(start), folder_of(start.run_id)
    for source in sources:
        _stand_in_for(source, Path(start.root, source.path))
    (top / "ignore").write_text("*\n")  # Its only files are those that `runs.copy` named.
    for name, value in {**identity, "core.excludesFile": str(top / "ignore")}.items():
        start.git.run("config", "--", name, value)
    if has_copies := (top / COPIES).exists():
        with tarfile.open(top / COPIES) as archive:
            archive.extractall(start.root, filter="data")
        (top / COPIES).unlink()
    create_clone(start, top / "clone", ["**"] * has_copies)


def mark_of(run_id: str) -> str | None:
    file = folder_of(run_id) / "mark"
    return file.read_text() if file.is_file() else None


def open_clone(start: Start, source: Place, mark: str) -> tuple[ClonePlace, Start]:
    (folder_of(start.run_id) / "mark").write_text(mark)
    borrowed = tuple(borrowed_folders(there := stand_in(start)))
    return ClonePlace.of(folder_of(start.run_id) / "clone", source, borrowed), there


def remove(run_id: str) -> None:
    delete_folder(folder_of(run_id))


def _stand_in_for(source: Source, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    git, own = Git(folder, timeout=PATIENCE), folder / ".git"
    git.run("init", "--template=", f"--object-format={source.hashing}")
    (own / "objects/info/alternates").write_bytes(bytes(source.mirror / "objects") + b"\n")
    (own / "info").mkdir()
    for name, content in source.files.items():
        (own / name).write_bytes(content)
    _point(git, source.refs)


def _point(git: Git, refs: Mapping[str, str]) -> None:
    orders = "".join(f"update {name} {commit}\n" for name, commit in refs.items())
    git.run("update-ref", "--stdin", stdin=os.fsencode(orders))
