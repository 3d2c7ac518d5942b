"""The project of a run: a private clone that stands in for its source repository."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from neo_tui.config.paths import Project, abbreviate, real_path
from neo_tui.safety.commands.parser import split_at_documents


@dataclass(frozen=True)
class CloneProject(Project):
    """A run's clone. It is never read from disk as other projects are: its .git is untrusted."""

    source: Project
    borrowed: tuple[Path, ...]  # the folders of git objects that it reads
    is_sealed: bool = False  # its files may be untrusted
    is_at_source: bool = False  # bubblewrap may show it at the path of the user's checkout
    under_review: tuple[str, str] | None = None  # the two commits that `changes` compares

    @classmethod
    def of(cls, root: Path, source: Project, borrowed: tuple[Path, ...]) -> "CloneProject":
        cwd = root / source.cwd.relative_to(source.root)
        cwd = cwd if cwd.is_dir() and real_path(cwd) == cwd else root
        return cls(cwd, root, root / ".git", root / ".git", source, borrowed)

    @property
    def repository(self) -> Path:
        """The source repository, so that the clone shares its rules, cache and costs."""
        return self.source.repository

    @property
    def replaces_source(self) -> bool:
        """Whether paths in the user's checkout can stand for the clone's. Not if it holds more."""
        return not any(
            it.is_relative_to(self.source.root) for it in (real_path(Path.home()), self.root)
        )

    def from_source(self, path: Path) -> Path:
        """Return the clone's path for one in the user's checkout. Any other path stays as it is."""
        is_theirs = path.is_relative_to(self.source.root) and self.replaces_source
        return self.root / path.relative_to(self.source.root) if is_theirs else path

    def text_from_source(self, text: str, but: Collection[Path] = ()) -> str:
        """Replace the checkout's path with the clone's in a script, except in the paths `but`.

        A file's text stays as it is, or the clone's path would be committed.
        """
        if not self.replaces_source:
            return text
        kept = [_spellings(path) for path in but if self.source.root in path.parents]
        pattern = rf"(?<![\w./~-])(?!{'|'.join(kept) or '$'}){_spellings(self.source.root)}"
        parts = split_at_documents(text) if "<<" in text and re.search(pattern, text) else [text]
        parts[::2] = [re.sub(pattern, lambda _: str(self.root), part) for part in parts[::2]]
        return "".join(parts)


def _spellings(path: Path) -> str:
    """Return a pattern for the ways in which a command may write a path."""
    names = {str(path), abbreviate(path)}
    names |= {name.replace(" ", r"\ ") for name in names}
    names |= {f"$HOME{name[1:]}" for name in names if name.startswith("~")}
    return rf"(?:{'|'.join(map(re.escape, names))})(?![\w-]|\.\w)"


def is_sealed(project: Project) -> bool:
    return isinstance(project, CloneProject) and project.is_sealed


def state_folder(clone: Path) -> Path:
    """Return the folder of what neo keeps about a clone, where the agent cannot write."""
    return clone.with_name(f".{clone.name}.state")


def source_link(clone: Path) -> Path:
    """Return the link to the user's checkout, through which a clone borrows git objects.

    The checkout's own path would not do, since the clone is shown there.
    """
    return state_folder(clone) / "source"


def sealed_cache(clone: Path) -> Path:
    """Return the folder of a sealed run's package cache, which is removed with its clone."""
    return clone.with_name(f".{clone.name}.packages")


def source_project(project: Project) -> Project:
    """Return the user's own checkout, even for a clone of it."""
    return project.source if isinstance(project, CloneProject) else project
