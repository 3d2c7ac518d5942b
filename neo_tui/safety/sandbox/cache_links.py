"""Find a project's downloads in the user's package caches, and link to them from neo's folders.

The caches of npm, pnpm and uv are too large to link whole.
"""

import base64
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from neo_tui.config.paths import delete_folder, open_parent, real_path
from neo_tui.masking.masker import read_text_head

_INTEGRITY = re.compile(rb'integrity"?: ?"?(sha\d+)-([\w+/=]+)')
_REQUIREMENT = re.compile(r"^Requires-Dist: ([\w.-]+)(?!.*extra ==)", re.MULTILINE)


def link_npm_packages(own: Path, theirs: Path, lock_file: Path) -> None:
    for algorithm, digest in _read_digests(lock_file):
        name = f"_cacache/content-v2/{algorithm}/{digest[:2]}/{digest[2:4]}/{digest[4:]}"
        if (theirs / name).exists():
            place(own / name, theirs / name)


def link_pnpm_packages(own: Path, theirs: Path, lock_file: Path) -> None:
    """Link each locked package's files, and copy its index, which pnpm rewrites."""
    locked = {digest[:64] for _, digest in _read_digests(lock_file)}
    for index in theirs.glob("v*/index/*/*.json"):
        copy = own / index.relative_to(theirs)
        if f"{index.parent.name}{index.name[:62]}" in locked and not copy.exists():
            for _, digest in _read_digests(index):
                for suffix in ("", "-exec"):
                    file = index.parents[2] / "files" / digest[:2] / f"{digest[2:]}{suffix}"
                    if file.exists():
                        place(own / file.relative_to(theirs), file)
            place(copy, index, copies=True)


def _read_digests(file: Path) -> Iterator[tuple[str, str]]:
    """Yield the algorithm and the hexadecimal digest of each `integrity` in a file."""
    with suppress(OSError, ValueError):
        for algorithm, digest in _INTEGRITY.findall(file.read_bytes()):
            yield algorithm.decode(), base64.b64decode(digest).hex()


def link_uv_wheels(own: Path, theirs: Path, manifests: Collection[Path], drafts: Path) -> None:
    for wheel in _uv_wheels(theirs, manifests):
        _link_tree(own / wheel.relative_to(theirs), wheel, drafts)


def _uv_wheels(cache: Path, files: Collection[Path]) -> Iterator[Path]:
    """Yield uv's unpacked wheels of the packages that the project names, and of what they need."""

    def names(text: str) -> set[str]:
        return set(re.findall(r"\w+", re.sub(r"[.-]", "_", text.lower())))

    manifests = [read_text_head(file) for file in files]
    wanted = names("\n".join([*manifests, "editables"]))  # Hatchling asks for that as it runs.
    others = set(cache.glob("archive-v*/*/*.dist-info")) if manifests else set()
    while found := {it for it in others if names(it.name.partition("-")[0]) <= wanted}:
        others -= found
        for info in found:
            needed = _REQUIREMENT.findall(read_text_head(info / "METADATA"))
            wanted |= names(" ".join(needed))
            yield info.parent


def _link_tree(path: Path, original: Path, drafts: Path) -> None:
    """Make a folder of links to files, in one step. uv cannot install from a linked folder."""
    if not os.path.lexists(path):
        draft = drafts / path.name
        with suppress(OSError), open_parent(path, create=True) as folder:
            shutil.copytree(original, draft, copy_function=os.symlink)
            os.rename(draft, path.name, dst_dir_fd=folder)
        delete_folder(draft)


def place(path: Path, original: Path, copies: bool = False, replaces: bool = False) -> None:
    """Make a link or a copy, unless there is one. A command may have planted links on the way."""
    with suppress(OSError):
        if os.path.lexists(path):
            is_stale = copies and path.lstat().st_mtime < original.stat().st_mtime
            if not (is_stale or (replaces and real_path(path) != original)):
                return
        with open_parent(path, create=True) as folder:
            with suppress(FileNotFoundError):
                os.unlink(path.name, dir_fd=folder)
            if not copies:
                return os.symlink(original, path.name, dir_fd=folder)
            create = partial(os.open, mode=0o600, dir_fd=folder)
            with original.open("rb") as source, open(path.name, "xb", opener=create) as copy:
                shutil.copyfileobj(source, copy)
