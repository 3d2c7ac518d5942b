"""Read an epic's stories from a GitHub issue, and settle where they are to be merged."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from markdown_it import MarkdownIt
from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.github.gh import NotFound
from neo_tui.repo.github.issues import read_issue
from neo_tui.repo.github.pulls import default_branch
from neo_tui.repo.github.remotes import fetch_commits
from neo_tui.repo.github.repository import Repository, find_reference, find_repository, is_reference
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import MOST_ITEMS

Story = dict[str, Any]

_BOX = re.compile(r"\[([ xX])\]\s+(.+)")


def prepare(place: Place, order: Order) -> Order:
    reference = order.args.get("issue", "").strip()
    if not reference and is_reference(order.goal):
        reference, order = order.goal, replace(order, goal="")
    if reference:
        order = _from_issue(order, *find_reference(place.root, reference))
    return _for_merging(place, order) if order.git_strategy == "merge" else order


def _from_issue(order: Order, repository: Repository, number: int) -> Order:
    epic = read_issue(repository, number)
    listed = _sub_issues(repository, number) or [*_task_list(epic.body)]
    if len(listed) > MOST_ITEMS:
        raise UsageError(f"{repository}#{number} has over {MOST_ITEMS} stories. Split it.")
    stories = [
        each for each in (_resolved(repository, story) for story in listed) if each["is_open"]
    ]
    if listed and not stories:
        raise UsageError(f"Every story of {repository}#{number} is done already.")
    goal = "\n\n".join(filter(None, [epic.title, order.goal, epic.body, f"From {epic.url}"]))
    facts = {"stories": stories, "titles": [story["title"] for story in stories]}
    return replace(order, goal=goal, facts=facts)


def _sub_issues(repository: Repository, number: int) -> list[Story]:
    with suppress(NotFound):  # An older Enterprise server has no such thing.
        return [
            _story(item["title"], item["body"] or "", item["state"] == "open", item["html_url"])
            for item in repository.every(f"issues/{number}/sub_issues")
        ]
    return []


def _task_list(body: str) -> Iterator[Story]:
    """The outermost boxes, each with all that is indented under it."""
    tokens, lines, taken = MarkdownIt().parse(body), re.split(r"\r\n?|\n", body), 0
    for item, text in zip(tokens, tokens[2:], strict=False):
        is_outermost = item.type == "list_item_open" and item.map and item.map[0] >= taken
        if is_outermost and item.map and (box := _BOX.match(text.content)):
            first, taken = item.map
            yield _story(box[2].strip(), "\n".join(lines[first + 1 : taken]).strip(), box[1] == " ")


def _resolved(repository: Repository, story: Story) -> Story:
    """A box that holds only `#12`, or that issue's URL, stands for that issue."""
    own = rf"(?:#|https://{re.escape(f'{repository.host}/{repository.name}')}/issues/)(\d{{1,9}})"
    if not (story["is_open"] and (found := re.fullmatch(own, story["title"]))):
        return story
    issue = read_issue(repository, int(found[1]))
    return _story(issue.title, issue.body, issue.is_open, issue.url)


def _story(title: str, description: str, is_open: bool, issue: str = "") -> Story:
    return {"title": title, "description": description, "is_open": is_open, "issue": issue}


def _for_merging(place: Place, order: Order) -> Order:
    """It starts from what is on GitHub, or the first story would merge the user's own commits."""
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
    repository = find_repository(place.root)
    onto = default_branch(repository)
    tip = repository.get(f"git/ref/heads/{quote(onto)}")["object"]["sha"]
    fetch_commits(place.root, repository, tip)
    merges = {"host": repository.host, "name": repository.name, "onto": onto}
    return replace(order, at=tip, facts=order.facts | {"merges": merges})
