"""What one sandboxed command may touch, whichever back end enforces it."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct, field

ROOT = Path("/")


class Mode(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


class Policy(Struct, frozen=True):
    """The deepest path that covers a file decides. What none covers can be read, but not changed.

    Paths exist, and are free of symlinks.
    """

    temp: Path  # writable, and the command's /tmp where a back end can arrange that
    paths: Mapping[Path, Mode]
    hosts: frozenset[str] = frozenset()  # that the proxy lets through unasked
    ports: frozenset[int] = frozenset()  # of the user's own machine
    links: Mapping[Path, Path] = field(default_factory=dict)  # that must work in hidden folders

    @property
    def is_sealed(self) -> bool:
        """Whether all is hidden but what the policy names."""
        return self.paths.get(ROOT) is Mode.HIDDEN

    def outermost_first(self) -> list[tuple[Path, Mode]]:
        return sorted(self.paths.items(), key=lambda rule: rule[0].parts)

    def having(self, mode: Mode) -> list[Path]:
        return [path for path, its in self.outermost_first() if its is mode]

    def pinned(self) -> list[Path]:
        """The writable folders above an exception. Renamed, they would take it out of its rule."""
        above = {
            folder
            for path, mode in self.paths.items()
            if mode is not Mode.WRITE
            for folder in path.parents
        }
        return sorted(
            folder
            for folder in above - self.paths.keys()
            if mode_at(self.paths, folder) is Mode.WRITE
        )


def mode_at(paths: Mapping[Path, Mode], path: Path) -> Mode | None:
    return next((paths[each] for each in (path, *path.parents) if each in paths), None)
