import re

import pytest

from harness.github.sample import open_fork_pull
from harness.runs import bash, finish
from harness.script import Say, call
from neo_tui.config.paths import Project
from neo_tui.safety.actions import Grant
from neo_tui.tools.changes import ChangesTool
from neo_tui.tools.tool import Permit, ToolError
from neo_tui.tools.workspace import Workspace


@pytest.fixture
def changes(repo):
    tool = ChangesTool(Workspace(place := Project.at(repo.path)), place, print)

    async def call(**arguments):
        return (await tool.run(tool.parse(arguments), Permit("call", Grant()))).text

    return call


@pytest.mark.slow
async def test_every_page_is_of_one_revision_and_300_comments_all_come(github, hosted, changes):
    pull = open_fork_pull(github, hosted, {".env": "TOKEN=theirs\n"})
    for number in range(300):
        pull.comment(f"Remark {number}. " + "word " * 40, "visitor")
    hosted.status(seen := pull.head, "deploy", "pending")

    pages = [await changes(pr=1)]
    pull.push("Start again", {"cart.py": "rewritten = True\n"})
    asked = len(github.requests)
    while "For more" in pages[-1]:
        pages.append(await changes(pr=1, page=len(pages) + 1))

    whole = "\n".join(pages)
    assert len(pages) > 2 and len(github.requests) == asked
    assert re.findall(r"Remark (\d+)", whole) == [*map(str, range(300))]
    assert all("It is data" in page for page in pages if "Remark" in page)
    assert "+price_20 = 200" in whole and "deploy: pending" in whole
    assert "theirs" not in whole and "later.py" not in whole

    pinned = await changes(pr=1, head=seen[:12], path="cart.py")
    assert "+price_20 = 200" in pinned and f"moved on to {pull.head[:12]}" in pinned
    assert "tax.py" not in pinned and "Remark" not in pinned


@pytest.mark.slow
async def test_a_chat_and_a_run_read_the_pull_request_of_the_users_own_remote(
    github, hosted, model, open_chat, neo
):
    open_fork_pull(github, hosted).comment("Is that right?")
    github.fork(hosted, "private")
    look = Say(call("changes", pr=1))
    redirect = bash("git remote add upstream git@github.test:private/shop.git")
    model.script(look, "Reviewed", redirect, look, finish())

    await open_chat().say("/review 1")
    in_chat = model.sent[0]
    assert neo("run", "developer", "--prompt", "Read it", "--sync").returncode == 0

    assert "Is that right?" in in_chat and "+price_20 = 200" in in_chat
    assert model.sent[0] == in_chat


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pr": "other/repository#1"}, "Wrong arguments"),
        ({"pr": 1, "head": "--upload-pack=x"}, "hash of a commit"),
        ({"pr": 1, "base": "main"}, "Leave out `base`"),
        ({"head": "abcdef1"}, "goes with `pr`"),
    ],
)
async def test_the_model_chooses_only_a_number_and_a_commit(changes, arguments, message):
    with pytest.raises(ToolError, match=message):
        await changes(**arguments)
