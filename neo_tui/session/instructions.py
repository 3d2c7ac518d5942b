"""The standing instructions of a person and a repository: AGENTS.md and its kin."""

from collections.abc import Callable, Iterable
from pathlib import Path

from neo_tui.config.paths import Place, abbreviate, config_dir
from neo_tui.safety.secret_files import is_secret_file

NAMES = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md")
MAX_BYTES = 100_000


class Instructions:
    """Hands out each text once."""

    def __init__(self, place: Place, warn: Callable[[str], None]) -> None:
        self._place = place
        self._warn = warn
        self._visited = set(place.folders)
        self._given: set[str] = set()

    def standing(self) -> str:
        """The person's own, then those from the root down to the working directory."""
        return self._read([config_dir() / NAMES[0], *self._files_in(self._place.folders)])

    def on_reaching(self, path: Path) -> str:
        """Those of the folders above a file, the first time that the model goes there."""
        folders = [
            folder
            for folder in reversed((path, *path.parents))
            if folder not in self._visited and folder.is_relative_to(self._place.root)
        ]
        self._visited.update(folders)
        return self._read(self._files_in(folders))

    def _files_in(self, folders: Iterable[Path]) -> Iterable[Path]:
        for path in filter(Path.is_file, (folder / name for folder in folders for name in NAMES)):
            target = path.resolve()
            # A cloned repository could link one to a private file, which would then be sent.
            inside = target.is_relative_to(self._place.root) and not is_secret_file(target)
            if inside or target.name in NAMES:
                yield path
            else:
                self._warn(f"{abbreviate(path)} is not loaded: it links to {abbreviate(target)}.")

    def _read(self, paths: Iterable[Path]) -> str:
        sections = []
        for path in filter(Path.is_file, paths):
            try:
                if path.stat().st_size > MAX_BYTES:
                    self._warn(f"{abbreviate(path)} is not loaded: it is over the limit of 100 KB.")
                    continue
                text = path.read_text("utf-8-sig", "replace").strip()
            except OSError as error:
                self._warn(f"{abbreviate(path)} is not loaded: {error.strerror}.")
                continue
            if text and text not in self._given:
                self._given.add(text)
                sections.append(f'<instructions from="{path}">\n{text}\n</instructions>')
        return "\n\n".join(sections)
