"""Before a /review, have the gate ask about the code of a stranger's pull request."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import astuple

from neo_tui.agent.messages import ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.layers import Config
from neo_tui.config.paths import Project
from neo_tui.repo.fork_point import resolve_commit
from neo_tui.repo.git import LOCAL_REF_PREFIX, Git, read_head
from neo_tui.repo.github.pull_context import UntrustedPull, check_untrusted_author
from neo_tui.repo.github.pulls import PullRequest, read_pull
from neo_tui.repo.github.repository import find_reference, is_reference
from neo_tui.runs.pipeline.github_target import find_target
from neo_tui.safety.actions import CommandAction, Confinement, Grant
from neo_tui.session.approvals import Approvals, CallRefused

# A number further on, as in `/review the last 3 commits`, is seldom a pull request's.
_PULL_MENTION = re.compile(
    r"(?:^\s*/\S+|\bpr|\bpull request)\s+(?=(\S+))|(https?://\S+/pull/\S+)", re.I | re.M
)
_PULL_REF = re.compile(r"\bpull/(\d+)/head\b|/pr/(\d+)$", re.M)

_PullReader = Callable[[], PullRequest | None]


async def guard_review(config: Config, approvals: Approvals, grant: Grant, typed: str) -> None:
    """Distrust the pull requests that `typed` names, and the one that is checked out."""
    project = config.project
    if project.git_dir is None or grant.yolo:
        return
    untrusted = await asyncio.to_thread(_find_untrusted_pulls, project, typed)
    for pull in untrusted:
        approvals.gate.distrust(*pull)
    if not any(untrusted.values()):
        return
    # A hook such as `make lint` would run the checkout's files without passing the gate.
    hooks = (hook for hooks in astuple(config.settings.hooks) for hook in hooks)
    for command in dict.fromkeys(hook.command for hook in hooks):
        call = ToolCall("", "bash", {"command": command})
        action = CommandAction(command, confinement=Confinement.FULL)
        try:
            await approvals.require(call, action, grant)
        except CallRefused:
            raise NeoError(
                f"The review was not started, since your hook `{command}` could run a stranger's "
                "code. /review-pr runs no hooks."
            ) from None


def _find_untrusted_pulls(project: Project, typed: str) -> dict[UntrustedPull, bool]:
    """Return each stranger's pull request, with whether it may be checked out."""
    root, found = project.root, {}
    for word, url in _PULL_MENTION.findall(typed):
        if is_reference(reference := (word or url).rstrip(",.:;)")):
            number = re.findall(r"(?:^|#|/pull/|/issues/)(\d+)", reference)[-1]
            pull, head = _look_up_author(number, partial(_read_reference, root, reference))
            found[pull] = not head or _is_in_history(Git(root), head)
    if checked_out := _find_checked_out_pull(project):
        found[_look_up_author(*checked_out)[0]] = True
    return {pull: is_here for pull, is_here in found.items() if pull}


def _is_in_history(git: Git, commit: str) -> bool:
    return bool(resolve_commit(git, commit)) and not git.lines(
        "rev-list", "-1", commit, "^HEAD", "--"
    )


def _find_checked_out_pull(project: Project) -> tuple[str, _PullReader] | None:
    """Return a name and a reader for the pull request at HEAD, if git kept a trace of one."""
    root, git, head = project.root, Git(project.root), read_head(project)
    if not (project.git_dir and (commit := resolve_commit(git, "HEAD"))):
        return None
    traces = git.lines("for-each-ref", "--format=%(refname)", "--points-at=HEAD")
    with suppress(OSError):
        fetched = (project.git_dir / "FETCH_HEAD").read_text(errors="replace").splitlines()
        traces += [line for line in fetched if line.startswith(commit)]
    if head.startswith(LOCAL_REF_PREFIX):
        branch = head.removeprefix(LOCAL_REF_PREFIX)
        traces += git.lines("config", f"branch.{branch}.merge", may_miss=True)
        moves = git.lines("log", "--walk-reflogs", "--format=%gs", head, "--")
        traces += [move for move in moves if move.startswith(("fetch", "pull"))]
        # `gh pr checkout` has the branch follow the fork's URL, if maintainers may push there.
        if ":" in "".join(git.lines("config", f"branch.{branch}.remote", may_miss=True)):
            return branch, lambda: find_target(project, "").pull
    if found := _PULL_REF.search("\n".join(traces)):
        return (number := found[1] or found[2]), partial(_read_reference, root, number)
    return None


def _read_reference(root: Path, reference: str) -> PullRequest:
    return read_pull(*find_reference(root, reference))


def _look_up_author(name: str, read: _PullReader) -> tuple[UntrustedPull | None, str]:
    """Return who wrote a pull request, and its head. If GitHub cannot say, it is a stranger."""
    try:
        pull = read()
    except NeoError:
        return UntrustedPull(f"pull request {name}, whose author is not known", f"pr:{name}"), ""
    return (check_untrusted_author(pull), pull.head) if pull else (None, "")
