"""Read a text file that a person wrote, or say in a clause why it cannot be used."""

import stat
from pathlib import Path

from neo_tui.config.errors import ConfigError


class UnreadableFile(ConfigError):
    """A file cannot be read. The message is a clause to embed, such as "it is not UTF-8 text"."""


def read_text(path: Path, most_bytes: int) -> str:
    """Return a file's text without a byte-order mark, and with LF for every kind of line end."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would wait for ever.
            raise UnreadableFile("it is not a regular file")
        if status.st_size > most_bytes:
            raise UnreadableFile(f"it is over the limit of {_format_size(most_bytes)}")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableFile("it is not UTF-8 text. Save it as that") from None
    except OSError as error:
        raise UnreadableFile(error.strerror) from None


def _format_size(count: int) -> str:
    units = ((10**9, "GB"), (10**6, "MB"), (1_000, "KB"), (1, "bytes"))
    return next(f"{count / size:g} {unit}" for size, unit in units if count >= size)
