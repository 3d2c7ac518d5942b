"""A pull request as something to read: its diff at one commit, and what is said about it."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.repo.changes import BranchChanges, changes_between
from neo_tui.repo.fork_point import resolve
from neo_tui.repo.git import Git
from neo_tui.repo.github.briefing import describe, untrusted
from neo_tui.repo.github.comments import writers_among
from neo_tui.repo.github.gh import GitHubError
from neo_tui.repo.github.pulls import PullRequest, read_pull
from neo_tui.repo.github.remotes import fetch_pull
from neo_tui.repo.github.repository import find_repository, own_login

ROOM = 200_000  # characters of comments
PART = 10_000  # characters under one warning, so that every page of them carries it


class Stranger(NamedTuple):
    """A pull request whose code may not run without a question."""

    description: str
    rule: str  # that allows it


class PullChanges(Struct, frozen=True):
    changes: BranchChanges
    notes: list[str]
    paragraphs: list[str]
    stranger: Stranger | None


def read_pull_changes(root: Path, number: int, head: str | None) -> PullChanges:
    """Of the checkout's own repository. With no `head`, as it is now."""
    if head and not re.fullmatch("[0-9a-f]{7,64}", head):
        raise UsageError("`head` is the hash of a commit.")
    now = read_pull(find_repository(root), number)
    pull = replace(now, head=resolve(Git(root), head) or head) if head else now
    with ThreadPoolExecutor() as pool:
        said = pool.submit(describe, pull, ROOM)
        stranger = pool.submit(stranger_of, pull)
        revision = fetch_pull(root, pull)
    notes = [f"Pull request: {pull.url}"]
    if pull.head != now.head:
        notes.append(f"It has since moved on to {now.head[:12]}.")
    if resolve(Git(root), "HEAD") != pull.head:
        notes.append(
            f"It is not checked out. Read its files with `git show {pull.head[:12]}:PATH`."
        )
    changes = changes_between(root, revision.merge_base, pull.head, pull.base_branch)
    paragraphs = [*map(untrusted, _in_parts(said.result()))]
    return PullChanges(changes, notes, paragraphs, stranger.result())


def stranger_of(pull: PullRequest) -> Stranger | None:
    """Return None if it is merged, or its author is the user or is known to have write access."""
    repository, author = pull.repository, pull.author
    with suppress(GitHubError):
        if pull.state == "merged" or writers_among(repository, [author]):
            return None
        if author == own_login(repository):
            return None
    return Stranger(f"{pull.what} by {author}", f"pr:{pull.number}")


def _in_parts(paragraphs: list[str]) -> list[str]:
    parts = [""]
    for paragraph in paragraphs:
        if parts[-1] and len(parts[-1]) + len(paragraph) > PART:
            parts.append("")
        parts[-1] += f"{paragraph}\n\n"
    return parts
