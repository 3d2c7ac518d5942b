"""The project of a run: a private clone that stands in for its source repository."""

from dataclasses import dataclass
from pathlib import Path

from neo_tui.config.paths import Project, real_path


@dataclass(frozen=True)
class CloneProject(Project):
    """A run's clone. It is never read from disk as other projects are: its .git is untrusted."""

    source: Project
    borrowed: tuple[Path, ...]  # the folders of git objects that it reads
    is_sealed: bool = False  # its files may be untrusted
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


def is_sealed(project: Project) -> bool:
    return isinstance(project, CloneProject) and project.is_sealed


def sealed_cache(clone: Path) -> Path:
    """Return the folder of a sealed run's package cache, which is removed with its clone."""
    return clone.with_name(f".{clone.name}.packages")


def source_project(project: Project) -> Project:
    """Return the user's own checkout, even for a clone of it."""
    return project.source if isinstance(project, CloneProject) else project
