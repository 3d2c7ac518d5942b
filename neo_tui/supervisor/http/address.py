"""Publish and read the HTTP server's URL and token. Both are new each time that it starts."""

from pathlib import Path

from neo_tui.config.paths import data_dir, write_private
from neo_tui.store.locks import is_held


def token_file() -> Path:
    return data_dir() / "door/token"


def read_server_url() -> str | None:
    """Return the URL if the server is running. A killed daemon's port may now be anyone's."""
    try:
        return _url_file().read_text("ascii").strip() if is_held("duty-door") else None
    except FileNotFoundError:
        return None


def publish_address(url: str, token: str) -> None:
    write_private(token_file(), f"{token}\n".encode())
    write_private(_url_file(), f"{url}\n".encode())


def remove_address() -> None:
    for file in (_url_file(), token_file()):
        file.unlink(missing_ok=True)


def _url_file() -> Path:
    return data_dir() / "door/url"
