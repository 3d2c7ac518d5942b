"""Mask the secrets of a repository that the daemon was not started in."""

from contextlib import suppress
from pathlib import Path

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place, data_dir
from neo_tui.safety.masking import Masker


def masker_at(folder: str | None) -> Masker:
    """With no folder, or one that is gone, it knows all but that folder's `.env` files."""
    with suppress(UsageError):
        if folder:
            return Masker(Place.at(Path(folder)))
    return Masker(Place(data_dir(), data_dir(), None, None))
