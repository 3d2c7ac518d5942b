"""A repository's releases."""

from msgspec import Struct

from neo_tui.repo.github.gh import NotFound
from neo_tui.repo.github.repository import Repository


class Release(Struct, frozen=True):
    tag: str
    name: str
    notes: str
    url: str
    published_at: str


def latest_release(repository: Repository) -> Release | None:
    """Neither a draft nor a prerelease counts."""
    try:
        item = repository.get("releases/latest")
    except NotFound:
        repository.get("")  # A missing repository gets the same answer, and is an error.
        return None
    tag = item["tag_name"]
    notes, published_at = item.get("body") or "", item["published_at"] or ""
    return Release(tag, item["name"] or tag, notes, item["html_url"], published_at)
