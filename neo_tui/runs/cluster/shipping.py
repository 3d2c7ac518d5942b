"""Send a node what a run's clone needs. Of the user's git settings, only their name goes."""

import hashlib
import os
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.runs.clone.copies import copy_ignored
from neo_tui.runs.clone.create import BORROWED_FILES, shortcomings, users_refs
from neo_tui.runs.clone.parts import absent, find_parts, git_of
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.trees import listed
from neo_tui.runs.clone.uncommitted import identity
from neo_tui.runs.cluster import mirror
from neo_tui.runs.cluster.link import Link
from neo_tui.runs.cluster.mirror import Lack, Source
from neo_tui.safety.masking import Masker
from neo_tui.safety.secret_files import is_secret_file

CHUNK_BYTES = 8_000_000
SEARCHED_CHARACTERS = 1_000_000  # of each file that `runs.copy` names


def ship(link: Link, start: Start, copy: Sequence[str]) -> list[str]:
    """Make the clone afresh, with all that has come home. Returns notes on what it lacks."""
    parts, sources = find_parts(start), []
    link.look(mirror.clear_for, start.run_id)
    for part in parts:
        if part.source:
            refs = {start.ref("base"): part.commit} if part.path else _refs_of(start)
            sources.append(source := _describe(part.path, part.source, refs))
            lack = link.look(mirror.open_mirror, source)
            if lack.missing:
                _send_bundle(link, start, part.source, lack)
            link.look(mirror.close_mirror, start.run_id, source, lack)
    notes = _send_copies(link, start, copy) if copy else []
    link.look(mirror.make_clone, start, sources, identity(start.git))
    return notes + shortcomings(start, parts)


def _refs_of(start: Start) -> dict[str, str]:
    return users_refs(start) | {start.ref(name): commit for name, commit in start.refs().items()}


def _describe(path: str, folder: Path, refs: dict[str, str]) -> Source:
    if any(folder.glob("objects/pack/*.promisor")) and _lacks_history(folder, refs):
        raise NeoError(
            "This is a partial clone, and a node needs the files of all its history. "
            "Dispatch from a full clone, or from a shallow one."
        )
    files = {n: (folder / n).read_bytes() for n in BORROWED_FILES if (folder / n).is_file()}
    hashing = git_of(folder).lines("rev-parse", "--show-object-format")[0]
    # A mirror must hold all the history of each commit that it holds, and a deeper one has more.
    known_by = b"\0".join([bytes(folder), hashing.encode(), files.get("shallow", b"")])
    return Source(path, hashlib.sha256(known_by).hexdigest()[:16], hashing, refs, files)


def _lacks_history(folder: Path, refs: dict[str, str]) -> bool:
    options = ("--objects", "--missing=print", "--quiet", "--stdin")
    return bool(git_of(folder).run("rev-list", *options, stdin="\n".join(refs.values()).encode()))


def _send_bundle(link: Link, start: Start, folder: Path, lack: Lack) -> None:
    git, ref = git_of(folder), start.ref("sent")
    shared = set(lack.held).difference(absent(git, lack.held))
    revisions = "".join(f"{each}\n" for each in (ref, *lack.missing, *(f"^{c}" for c in shared)))
    git.run("update-ref", ref, lack.missing[0])  # Git makes no bundle without a ref in it.
    try:
        with TemporaryDirectory(prefix="neo-") as scratch:
            file = Path(scratch, mirror.BUNDLE)
            git.run("bundle", "create", "--quiet", str(file), "--stdin", stdin=revisions.encode())
            _send(link, start, file)
    finally:
        git.run("update-ref", "-d", ref)


def _send_copies(link: Link, start: Start, patterns: Sequence[str]) -> list[str]:
    masker = Masker(Place.at(start.git.folder))
    with TemporaryDirectory(prefix="neo-") as scratch:
        files, packed = Path(scratch).resolve() / "files", Path(scratch, mirror.COPIES)
        copied, notes = copy_ignored(start.git, files, patterns)
        present = [name for name in copied if os.path.lexists(files / name)]
        secret = {name for name in present if _holds_secrets(files / name, masker)}
        with tarfile.open(packed, "w") as archive:
            for name in present:
                if name not in secret:
                    archive.add(files / name, name)
        _send(link, start, packed)
    if secret:
        notes.append(f"runs.copy sends a node no file that may hold secrets: {listed(secret)}.")
    return notes


def _holds_secrets(file: Path, masker: Masker) -> bool:
    if is_secret_file(file) or file.is_symlink():
        return is_secret_file(file)
    with file.open(errors="replace") as opened:
        text = opened.read(SEARCHED_CHARACTERS)
    return masker.mask(text) != text


def _send(link: Link, start: Start, file: Path) -> None:
    with file.open("rb") as opened:
        while chunk := opened.read(CHUNK_BYTES):
            link.look(mirror.append, start.run_id, file.name, chunk)
            link.on_wait()
