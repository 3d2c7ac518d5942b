"""A snapshot as a tree of stored folders, which shares all that did not change with the last."""

from collections.abc import Iterator

from msgspec import Struct, msgpack

from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.values import Change, FileChange, Version, shown


class Folder(Struct, frozen=True, array_like=True):
    mode: int = 0
    stamp: int = 0
    stamps: dict[bytes, int] = {}  # of all that it holds, but for folders
    versions: str = ""  # the digest of those that were saved, which are seldom needed
    saved_bytes: int = 0
    has_unsaved: bool = False
    children: dict[bytes, str | int] = {}  # a folder's digest, or the stamp of one left out


_FOLDER = msgpack.Decoder(Folder)
_VERSIONS = msgpack.Decoder(dict[bytes, Version])


def join(folder: bytes, leaf: bytes) -> bytes:
    return folder + b"/" + leaf if folder else leaf


def put(store: Store, value: Folder | dict[bytes, Version]) -> str:
    return store.put(msgpack.encode(value))


def load(store: Store, digest: str | None) -> Folder:
    return _FOLDER.decode(store.get(digest)) if digest else Folder()


def versions_in(store: Store, folder: Folder) -> dict[bytes, Version]:
    return _VERSIONS.decode(store.get(folder.versions)) if folder.versions else {}


def descend(
    store: Store, tree: str, skipped: set[str] | None = None
) -> Iterator[tuple[bytes, str, Folder]]:
    """The name, digest and content of each folder."""
    pending = [(b"", tree)]
    while pending:
        name, digest = pending.pop()
        if not skipped or digest not in skipped:
            folder = load(store, digest)
            yield name, digest, folder
            children = folder.children.items()
            pending += ((join(name, leaf), it) for leaf, it in children if isinstance(it, str))


def compare(store: Store, before: str, after: str) -> Change:
    files: list[FileChange] = []
    folders: list[FileChange] = []
    uncovered: list[str] = []
    pending: list[tuple[bytes, str | None, str | None]] = [(b"", before, after)]
    while pending:
        name, old_digest, new_digest = pending.pop()
        old, new = load(store, old_digest), load(store, new_digest)
        if name and old.mode != new.mode:
            modes = (Version(side.mode) if side.mode else None for side in (old, new))
            folders.append(FileChange(name, *modes))

        was, now = versions_in(store, old), versions_in(store, new)
        unsaved = (old.stamps.keys() - was.keys()) | (new.stamps.keys() - now.keys())
        for leaf in old.stamps.keys() | new.stamps.keys():
            if leaf in unsaved:
                if old.stamps.get(leaf) != new.stamps.get(leaf):
                    uncovered.append(shown(join(name, leaf)))
            elif was.get(leaf) != now.get(leaf):
                files.append(FileChange(join(name, leaf), was.get(leaf), now.get(leaf)))

        for leaf in old.children.keys() | new.children.keys():
            left, right = old.children.get(leaf), new.children.get(leaf)
            if left == right:
                continue
            if isinstance(left, int) or isinstance(right, int):
                uncovered.append(shown(join(name, leaf)) + "/")
            else:
                pending.append((join(name, leaf), left, right))
    return Change(by_name(files), by_name(folders), tuple(sorted(uncovered)))


def by_name(changes: list[FileChange]) -> tuple[FileChange, ...]:
    """A folder sorts before what it holds."""
    return tuple(sorted(changes, key=lambda change: change.name))
