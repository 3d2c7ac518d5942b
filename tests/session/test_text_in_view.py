"""A file is replaced only while all of it is in the model's context."""

import pytest

from harness.script import Say, call
from neo_tui.session.entries import Rewound

TOKEN = "ghp_" + "Zx81KqW3nB7vT0sLm5" + "Hd9YcE2uRa6PjF4gVo"


def read():
    return call("read_file", path="a.txt")


def write():
    return call("write_file", path="a.txt", content="new\n")


@pytest.mark.parametrize(
    ("content", "typed", "replaced"),
    [
        ("a\nb\n", "see @a.txt", True),
        ("a\nb\n", "see @a.txt:1-1", False),
        ("a\n" * 2_001, "see @a.txt", False),
        (f"token = {TOKEN}\n", "see @a.txt", False),
    ],
    ids=["whole", "some lines", "first page", "masked"],
)
async def test_an_attachment_counts_as_it_was_sent(
    repo, model, open_chat, content, typed, replaced
):
    repo.write({"a.txt": content})
    model.script(Say(write()), "Done")
    await open_chat().say(typed)
    assert repo.read("a.txt") == ("new\n" if replaced else content)


async def test_a_masked_secret_is_not_written_over(repo, model, open_chat):
    repo.write({"a.txt": f"debug = 0\ntoken = {TOKEN}\n"})
    edit = call("edit_file", path="a.txt", old_string="debug = 0", new_string="debug = 1")
    model.script(Say(read()), Say(write()), Say(edit), Say(write()), "Done")
    await open_chat().say("go")
    assert "masked secret, only edit_file" in model.sent[0]
    assert repo.read("a.txt") == f"debug = 1\ntoken = {TOKEN}\n"


async def test_a_read_counts_from_the_next_reply(repo, model, open_chat):
    repo.write({"a.txt": "old\n", "AGENTS.md": "Be brief.\n"})
    model.script(Say(read(), write()), Say(write()), "Done")
    await (driver := open_chat()).say("go")
    assert [result.failed for result in driver.results] == [False, True, False]


@pytest.mark.parametrize("rebuild", ["compact", "rewind"])
@pytest.mark.parametrize("is_own", [False, True], ids=["read", "written"])
async def test_what_left_the_context_is_read_again(repo, model, open_chat, rebuild, is_own):
    first = call("write_file", path="a.txt", content="old\n") if is_own else read()
    repo.write({} if is_own else {"a.txt": "old\n"})
    model.script("Hello", Say(first), "Seen", "Summary")
    await (driver := open_chat()).say("hello")
    position = driver.chat.session.store.length
    await driver.say("look")
    if rebuild == "compact":
        await driver.say("/compact")
    else:
        driver.chat.session.rewind(Rewound(position, "look"))
    model.script(Say(write()), Say(read()), Say(write()), "Done")
    await driver.say("go")
    assert [result.failed for result in driver.results] == [False, True, False, False]
    assert repo.read("a.txt") == "new\n"
