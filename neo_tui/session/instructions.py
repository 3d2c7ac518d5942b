"""The standing instructions of a person and a repository: AGENTS.md and its kin."""

from collections.abc import Callable, Iterable
from itertools import chain, takewhile
from pathlib import Path

from neo_tui.config.paths import Place, abbreviate, config_dir
from neo_tui.config.text_files import Unusable, read_text
from neo_tui.safety.clone_place import is_sealed, source_of
from neo_tui.safety.secret_files import is_secret_file

NAMES = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md")
MAX_BYTES = 100_000


def soul_file() -> Path:
    return config_dir() / "SOUL.md"


def standing_files(place: Place) -> list[Path]:
    """Where standing instructions may be: the person's own, then from the root down."""
    return [config_dir() / NAMES[0], *(each / name for each in place.folders for name in NAMES)]


class Instructions:
    """Hands out each text once."""

    def __init__(self, place: Place, warn: Callable[[str], None]) -> None:
        self._is_sealed = is_sealed(place)  # Then only the person's own checkout instructs.
        self._place = source_of(place) if self._is_sealed else place
        self._warn = warn
        self._visited = set(place.folders)
        self._given: set[str] = set()

    def standing(self) -> str:
        own, *shared = standing_files(self._place)
        return self._read([own, *self._safe(shared)])

    def soul(self) -> str:
        """The character and tone that the person wants."""
        return self._read([soul_file()], "voice")

    def on_reaching(self, path: Path) -> str:
        """Those of the folders above a file, the first time that the model goes there."""
        if self._is_sealed or not path.is_relative_to(self._place.root):
            return ""
        upwards = chain([path] if path.is_dir() else [], path.parents)
        folders = [*takewhile(lambda folder: folder not in self._visited, upwards)][::-1]
        self._visited.update(folders)
        return self._read(self._safe(folder / name for folder in folders for name in NAMES))

    def _safe(self, paths: Iterable[Path]) -> Iterable[Path]:
        for path in filter(Path.is_file, paths):
            target = path.resolve()
            # A cloned repository could link one to a private file, which would then be sent.
            inside = target.is_relative_to(self._place.root) and not is_secret_file(target)
            if inside or target.name in NAMES:
                yield path
            else:
                self._warn(f"{abbreviate(path)} is not loaded: it links to {abbreviate(target)}.")

    def _read(self, paths: Iterable[Path], tag: str = "instructions") -> str:
        sections = []
        for path in filter(Path.is_file, paths):
            try:
                text = read_text(path, MAX_BYTES).strip()
            except Unusable as cause:
                self._warn(f"{abbreviate(path)} is not loaded: {cause}.")
                continue
            if text and text not in self._given:
                self._given.add(text)
                sections.append(f'<{tag} from="{path}">\n{text}\n</{tag}>')
        return "\n\n".join(sections)
