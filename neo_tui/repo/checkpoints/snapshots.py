"""Take a workspace's snapshots, one at a time, each building on the last."""

import threading

from msgspec.structs import replace

from neo_tui.config.paths import Place
from neo_tui.repo.checkpoints import tree
from neo_tui.repo.checkpoints.disk import stamp_at
from neo_tui.repo.checkpoints.prune import pin_tree
from neo_tui.repo.checkpoints.store import Store
from neo_tui.repo.checkpoints.sweep import Limits, Snapshot, Sweep, count_entries
from neo_tui.repo.checkpoints.tree import Kind
from neo_tui.repo.inotify import Watch

IN_GIT = {
    Kind.SOURCE: Limits(entries=300_000, saved_bytes=1 << 30, seconds=60),
    Kind.BULK: Limits(entries=200_000, saved_bytes=256 << 20, seconds=20),
    Kind.GIT: Limits(entries=100_000, saved_bytes=0, seconds=5),  # git replaces what it changes
}
WITHOUT_GIT = IN_GIT | {  # It may be a whole home folder.
    Kind.SOURCE: Limits(entries=20_000, saved_bytes=200 << 20, seconds=5),
    Kind.BULK: Limits(entries=100_000, saved_bytes=256 << 20, seconds=5),
}
WATCH_FROM = 2_000  # entries; fewer are quick enough to look over every time


def limits_of(place: Place) -> dict[Kind, Limits]:
    return IN_GIT if place.git_dir else WITHOUT_GIT


class Snapshots:
    def __init__(self, place: Place, store: Store, closed: threading.Event) -> None:
        self._place, self._store, self._closed = place, store, closed
        self._guard = threading.Lock()
        self._watch = Watch()
        self._last: Snapshot = {}
        self._rules: int | None = None

    def take(self, may_rejudge: bool) -> str:
        """The digest of the tree as it is now."""
        with self._guard:
            workspace = str(self._place.root.stat().st_ino)  # A rename keeps it.
            is_first = not self._last
            if is_first and (latest := self._store.latest(workspace)):
                pin_tree(self._store, latest)
                for name, digest, folder in tree.descend(self._store, latest):
                    # Links are held by each process, so without a stamp they are made again.
                    self._last[name] = (
                        digest,
                        replace(folder, stamp=0) if folder.has_links else folder,
                    )
            previous = self._last.get(b"")

            rules = stamp_at(self._place.root / ".gitignore")
            rejudge = may_rejudge and rules != self._rules
            met_hard_link = self._sweep(rejudge)
            if rejudge:
                self._rules = rules
            if is_first and count_entries(self._last) >= WATCH_FROM:
                self._watch.start(len(self._last))
                self._sweep(rejudge=False)  # This sets the watches, while nobody is waiting.
            elif met_hard_link and self._watch.quiet:
                self._watch.quiet.clear()  # The file's other names changed with no event.
                self._sweep(rejudge=False)

            if (root := self._last[b""]) != previous:
                self._store.set_latest(workspace, root[0])
            return root[0]

    @property
    def current(self) -> str:
        """The digest of the last tree that was taken, if any was."""
        return self._last[b""][0] if self._last else ""

    def gaps(self) -> list[str]:
        """Return the paths that the last snapshot should have covered and did not."""
        folders = self._last.items()
        return sorted(gap for name, (_, it) in folders for gap in tree.gaps_in(name, it))

    def close(self) -> None:
        with self._guard:
            self._watch.stop()
            self._last = {}

    def _sweep(self, rejudge: bool) -> bool:
        """Returns whether a changed file has other names."""
        limits = limits_of(self._place)
        self._watch.catch_up()
        sweep = Sweep(
            self._place, self._store, self._watch, self._last, limits, rejudge, self._closed
        )
        try:
            snapshot = sweep.run()
            self._store.flush()
            if snapshot[b""] != self._last.get(b""):
                pin_tree(self._store, snapshot[b""][0])
        except BaseException:
            self._watch.quiet.clear()  # What the events told of was not saved.
            raise
        self._last = snapshot
        return sweep.met_hard_link
