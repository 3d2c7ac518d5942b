"""Erase the content that no stored change names and no open neo is using."""

from collections.abc import Iterable
from contextlib import closing

from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.values import Change, Mark, Version

HISTORY_BYTES = 1 << 30
_TREE = "tree:"


def prune(key: str, keep: Iterable[Change | Mark], limit: int = HISTORY_BYTES) -> None:
    """Give `keep` newest first: what comes after `limit` bytes is let go, and can no longer be
    undone. Give it as a generator, so that it is read when no more can be added unseen."""
    with closing(Store(key)) as store, store.in_use(alone=True):
        pins = store.pinned()
        trees = {pin.removeprefix(_TREE) for pin in pins if pin.startswith(_TREE)}
        contents: set[str] = set()
        for value in keep:
            digests = set(_digests(value)) - contents
            limit -= sum(map(store.size_of, digests))
            if limit < 0:
                break
            contents |= digests
            if isinstance(value, Mark) and value.tree in store:
                trees.add(value.tree)

        folders: set[str] = set()
        for root in trees:
            for _, digest, folder in tree.descend(store, root, skipped=folders):
                folders.add(digest)
                contents.add(folder.versions)
                contents.update(it.digest for it in tree.versions_in(store, folder).values())
        store.erase_all_but(pins | contents | folders)


def pin_tree(store: Store, digest: str) -> None:
    store.pin([_TREE + digest])


def pin_content(store: Store, value: Change | Mark) -> None:
    """Keep what a value names for as long as the store is open, stored by the caller or not."""
    store.pin(_digests(value))


def _digests(value: Change | Mark) -> list[str]:
    versions: list[Version | None]
    if isinstance(value, Mark):
        versions = [value.version]
    else:
        versions = [side for file in value.files for side in (file.before, file.after)]
    return [version.digest for version in versions if version]
