"""Read an epic's stories from a GitHub issue, and settle where they are to be merged."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project
from neo_tui.masking.masker import Masker
from neo_tui.repo.github.comments import filter_writers
from neo_tui.repo.github.pulls import default_branch
from neo_tui.repo.github.remotes import fetch_from_github
from neo_tui.repo.github.repository import (
    Issue,
    Repository,
    find_reference,
    find_repository,
    is_reference,
    read_branch_tip,
    read_issue,
    read_own_login,
    read_sub_issues,
)
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import MAX_ITEMS

_CHECKBOX = re.compile(r"\[([ xX])\]\s+(.+)")


def prepare(project: Project, order: Order) -> Order:
    reference = order.args.get("issue", "").strip()
    if not reference and is_reference(order.goal):
        reference, order = order.goal, replace(order, goal="")
    if reference:
        order = _from_issue(order, Masker(project), *find_reference(project.root, reference))
    return _prepare_for_merge(project, order) if order.git_strategy == "merge" else order


def _from_issue(order: Order, masker: Masker, repository: Repository, number: int) -> Order:
    epic = read_issue(repository, number)
    listed = read_sub_issues(repository, number) or [*_parse_task_list(epic)]
    if len(listed) > MAX_ITEMS:
        raise UsageError(f"{repository}#{number} has over {MAX_ITEMS} stories. Split it.")
    stories = [story for each in listed if (story := _resolve_story(repository, each)).is_open]
    if listed and not stories:
        raise UsageError(f"Every story of {repository}#{number} is done already.")
    goal = "\n\n".join(filter(None, [epic.title, order.goal, epic.body, f"From {epic.url}"]))
    told = [
        {"title": masker.mask(each.title), "description": masker.mask(each.body), "issue": each.url}
        for each in stories
    ]
    order = replace(order, goal=goal, facts={"stories": told, "titles": [s["title"] for s in told]})
    return _seal_if_untrusted(order, repository, [epic, *stories])


def _seal_if_untrusted(order: Order, repository: Repository, issues: list[Issue]) -> Order:
    """Seal the order if another author of these issues has no write access.

    An author can rewrite an issue at any time, even after the user has read it.
    """
    others = {issue.author for issue in issues} - {read_own_login(repository)}
    strangers = others - filter_writers(repository, others)
    if not (theirs := next((issue for issue in issues if issue.author in strangers), None)):
        return order
    if order.git_strategy == "merge":
        raise UsageError(
            f"{theirs.url} is by {theirs.author}, who has no write access, so its work is not "
            "merged unread. Use --git-strategy pr."
        )
    return replace(order, sealed=True, yolo=False)


def _parse_task_list(epic: Issue) -> Iterator[Issue]:
    """Yield a story for each outermost checkbox, with all that is indented under it."""
    tokens, lines, taken = MarkdownIt().parse(epic.body), re.split(r"\r\n?|\n", epic.body), 0
    for item, text in zip(tokens, tokens[2:], strict=False):
        is_outermost = item.type == "list_item_open" and item.map and item.map[0] >= taken
        if is_outermost and item.map and (box := _CHECKBOX.match(text.content)):
            first, taken = item.map
            body = "\n".join(lines[first + 1 : taken]).strip()
            yield replace(epic, title=box[2].strip(), body=body, url="", is_open=box[1] == " ")


def _resolve_story(repository: Repository, story: Issue) -> Issue:
    """Replace a checkbox that holds only `#12`, or that issue's URL, by that issue."""
    own = rf"(?:#|https://{re.escape(f'{repository.host}/{repository.name}')}/issues/)(\d{{1,9}})"
    found = story.is_open and not story.url and re.fullmatch(own, story.title)
    return read_issue(repository, int(found[1])) if found else story


def _prepare_for_merge(project: Project, order: Order) -> Order:
    """Start the order from the default branch on GitHub.

    Otherwise the first story would merge the user's own commits.
    """
    given = {
        "--with-changes": order.with_changes,
        "--branch": order.branch,
        "--check": order.checks,
    }
    if flag := next((flag for flag, value in given.items() if value), None):
        raise UsageError(
            f"{flag} does not go with --git-strategy merge, which starts from the default branch "
            "on GitHub and goes by the checks there."
        )
    repository = find_repository(project.root)
    onto = default_branch(repository)
    if not (tip := read_branch_tip(repository, onto)):
        raise UsageError(f"{repository} has no commit yet. Push {onto} first.")
    fetch_from_github(project.root, repository, tip)
    merges = {"host": repository.host, "name": repository.name, "onto": onto}
    return replace(order, at=tip, facts=order.facts | {"merges": merges})
