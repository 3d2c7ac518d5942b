"""Find the git remote for a repository on GitHub, and fetch from it as the user would."""

import re
from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import UsageError
from neo_tui.repo.git import Git, GitError
from neo_tui.repo.git_config import require_safe_connection
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.repo.github.repository import Repository, find_repository

FETCH_TIMEOUT = 600
_URL = re.compile(r"(?P<server>.*[:/])(?P<name>[^:/]+/[^:/]+?)(\.git)?/?")
# Only objects arrive: no branch, tag or FETCH_HEAD of the user's changes.
_FETCH_OPTIONS = (
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--refmap=",
    "-q",
)


class PullRevision(Struct, frozen=True):
    head: str
    merge_base: str


def fetch_pull(root: Path, pull: PullRequest) -> PullRevision:
    """Bring exactly `pull.head` into the user's repository, also if it has moved since.

    No ref holds it, so git may drop it after two weeks unless a run starts from it.
    """
    fetch_from_github(root, pull.repository, pull.head, pull.base)
    git = Git(root)
    if found := git.lines("merge-base", pull.base, pull.head, may_miss=True):
        # Only git as the user may fetch the files that a partial clone lacks.
        as_user = Git(root, as_user=True, timeout=FETCH_TIMEOUT)
        as_user.run("diff-tree", "-r", "--shortstat", found[0], pull.head)
        return PullRevision(pull.head, found[0])
    if git.is_shallow():
        raise GitError(f"This clone is too shallow to hold {pull}. Run `git fetch --unshallow`.")
    raise GitError(f"{pull} shares no history with {pull.base_branch}.")


def fetch_from_github(root: Path, repository: Repository, *commits: str) -> None:
    """Fetch commits. A repository also serves those of pull requests from its forks."""
    require_safe_connection(root)
    git = Git(root, as_user=True, timeout=FETCH_TIMEOUT)
    # For what is here already, with all its history, git opens no connection.
    git.run("fetch", *_FETCH_OPTIONS, "--", find_remote(root, repository), *commits)


def find_remote(root: Path, repository: Repository) -> str:
    """Return the name of the repository's remote. One on its host beats a possible host alias."""
    remotes = _read_remotes(root)
    named = [each for each in remotes if remotes[each]["name"].lower() == repository.name.lower()]
    if not named and remotes and find_repository(root) == repository:
        named = [*remotes]  # It was renamed, and GitHub redirects.

    def rank(remote: str) -> tuple[bool, ...]:
        is_on_host = repository.host in re.split("[@:/]", remotes[remote]["server"].lower())
        return is_on_host, *(remote == usual for usual in ("upstream", "github", "origin"))

    if named:
        return max(named, key=rank)
    raise UsageError(
        f"No remote of this repository leads to {repository}. "
        "Start neo in a clone of it, or add it with `git remote add`."
    )


def head_url(root: Path, pull: PullRequest) -> str:
    """Return the URL of the head branch's repository, with the user's protocol and host alias."""
    if pull.head_repository is None:
        raise GitError(f"The fork that {pull} came from was deleted.")
    url = _read_remotes(root)[find_remote(root, pull.repository)]
    return f"{url['server']}{pull.head_repository.name}.git"


def find_push_repository(root: Path, remote: str, repository: Repository) -> Repository:
    """Return where a push to a remote or URL goes: to `repository`, or to a fork of it."""
    if ":" not in remote:
        remote = Git(root).lines("remote", "get-url", "--push", "--", remote)[0]
    url = _URL.fullmatch(remote)
    if not url or url["name"] == repository.name:
        return repository
    named = Repository(repository.host, url["name"])
    return Repository(repository.host, named.get("")["full_name"])  # It may have been renamed.


def _read_remotes(root: Path) -> dict[str, re.Match[str]]:
    rows = (line.split() for line in Git(root).lines("remote", "--verbose"))
    urls = {row[0]: _URL.fullmatch(row[1]) for row in rows if "(fetch)" in row}
    return {remote: url for remote, url in urls.items() if url}
