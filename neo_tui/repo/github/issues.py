"""A repository's issues."""

from contextlib import suppress

from msgspec import Struct

from neo_tui.config.errors import UsageError
from neo_tui.repo.github.gh import GitHubNotFound, Json
from neo_tui.repo.github.pulls import author_login
from neo_tui.repo.github.repository import Repository


class Issue(Struct, frozen=True):
    number: int
    title: str
    body: str
    author: str
    url: str
    is_open: bool


def read_issue(repository: Repository, number: int) -> Issue:
    item = repository.get(f"issues/{number}", f"issue {repository}#{number}")
    if "pull_request" in item:
        raise UsageError(f"{repository}#{number} is a pull request. Name an issue.")
    return _parse_issue(item)


def read_sub_issues(repository: Repository, number: int) -> list[Issue]:
    with suppress(GitHubNotFound):  # An older Enterprise server has no such thing.
        return [*map(_parse_issue, repository.get_all_pages(f"issues/{number}/sub_issues"))]
    return []


def _parse_issue(item: Json) -> Issue:
    body, is_open = item.get("body") or "", item["state"] == "open"
    return Issue(item["number"], item["title"], body, author_login(item), item["html_url"], is_open)
