"""The standing instructions of a person and a repository: AGENTS.md and its kin."""

import operator
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from neo_tui.config.paths import Place, abbreviate, config_dir
from neo_tui.config.text_files import Unusable, read_text
from neo_tui.safety.clone_place import is_sealed, source_of
from neo_tui.safety.secret_files import is_secret_file
from neo_tui.tools.workspace import Workspace

NAMES = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md")
MAX_BYTES = 100_000


def soul_file() -> Path:
    return config_dir() / "SOUL.md"


def standing_files(place: Place) -> list[Path]:
    """Where standing instructions may be: the person's own, then from the root down."""
    return [config_dir() / NAMES[0], *(each / name for each in place.folders for name in NAMES)]


class Found(NamedTuple):
    path: Path
    text: str = ""
    problem: str = ""


class Instructions:
    """Hands out each text once. The person's own are read at home, the rest in the workspace."""

    def __init__(self, workspace: Workspace, warn: Callable[[str], None]) -> None:
        self._is_sealed = is_sealed(place := workspace.place)
        # Then only the person's own checkout instructs.
        self._place = source_of(place) if self._is_sealed else place
        self._look = operator.call if self._is_sealed else workspace.look
        self._warn = warn
        self._visited = set(self._place.folders)
        self._given: set[str] = set()

    def standing(self) -> str:
        own, *shared = standing_files(self._place)
        return self._framed(_read([own]) + self._look(_read, shared, self._place.root))

    def soul(self) -> str:
        """The character and tone that the person wants."""
        return self._framed(_read([soul_file()]), "voice")

    def on_reaching(self, folder: Path) -> str:
        """Those of a folder and of the ones above it, the first time that the model goes there."""
        if (
            self._is_sealed
            or folder in self._visited
            or not folder.is_relative_to(self._place.root)
        ):
            return ""
        new = [*takewhile(lambda each: each not in self._visited, (folder, *folder.parents))]
        self._visited.update(new)
        files = [each / name for each in reversed(new) for name in NAMES]
        return self._framed(self._look(_read, files, self._place.root))

    def _framed(self, found: Iterable[Found], tag: str = "instructions") -> str:
        sections = []
        for path, text, problem in found:
            if problem:
                self._warn(f"{abbreviate(path)} is not loaded: {problem}.")
            elif text and text not in self._given:
                self._given.add(text)
                sections.append(f'<{tag} from="{path}">\n{text}\n</{tag}>')
        return "\n\n".join(sections)


def _read(paths: Iterable[Path], root: Path | None = None) -> list[Found]:
    """With a root, they are that repository's."""
    found = []
    for path in filter(Path.is_file, paths):
        try:
            if root:
                _refuse_stray_link(path, root)
            found.append(Found(path, read_text(path, MAX_BYTES).strip()))
        except Unusable as cause:
            found.append(Found(path, problem=str(cause)))
    return found


def _refuse_stray_link(path: Path, root: Path) -> None:
    """A cloned repository could link one to a private file, which would then be sent."""
    target = path.resolve()
    inside = target.is_relative_to(root) and not is_secret_file(target)
    inside = inside and ".git" not in target.relative_to(root).parts  # A remote's URL may log in.
    if not (inside or target.name in NAMES):
        raise Unusable(f"it links to {abbreviate(target)}")
