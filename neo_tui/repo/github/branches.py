"""A repository's branches, as GitHub has them now."""

from urllib.parse import quote

from neo_tui.repo.github.gh import NotFound
from neo_tui.repo.github.repository import Repository


def tip_of(repository: Repository, branch: str) -> str | None:
    try:
        return str(repository.get(f"git/ref/heads/{quote(branch)}")["object"]["sha"])
    except NotFound:
        return None
