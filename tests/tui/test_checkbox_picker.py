"""A question can carry a list of items, which the person unticks before answering."""

import asyncio

import pytest

from neo_tui.chat.events import ANSWER_DELAY_SECONDS
from neo_tui.plain.questions import LineAsker
from neo_tui.session.questions import Checkboxes, Question

FILES = [f"restore {folder}/{number}.txt" for folder in ("src", "data") for number in range(2500)]


@pytest.mark.parametrize(
    ("lines", "ticked"),
    [
        (["-2"], [0, 2, 3]),
        (["-1 3-4"], [1]),
        (["-1,2", "+2"], [1, 2, 3]),
        (["-*", "+data/"], [2, 3]),
        (["-a b.py"], [0, 2, 3]),
        (["-3-99999999999999999999", "-0", "-nothing"], [0, 1]),
    ],
)
def test_typed_lines_untick_and_tick_by_number_range_or_text(lines, ticked):
    ticks = Checkboxes(["a.py", "a b.py", "data/1", "data/2"])
    assert all(ticks.edit(line) for line in lines)
    assert ticks.ticked == ticked


@pytest.mark.parametrize("line", ["", "-", "1", "yes", "- a list\n- of things"])
def test_other_lines_are_no_edit(line):
    assert Checkboxes(["a"]).edit(line) == ""


async def test_thousands_of_items_are_filtered_and_unticked_on_the_screen(shell):
    async with shell() as screen:
        ticks = Checkboxes(FILES)
        question = Question("Undo?", ("Yes", "No"), yes_or_no=True, ticks=ticks)
        answer = screen.tab.call(lambda chat: chat.front_end.confirm(question))
        await screen.sees("5,000 of 5,000 ticked")
        assert "Undo?" in screen.text
        await screen.press("tab", "down", "enter", *"data/", "tab")
        await screen.sees("[ ] restore data/0.txt")
        await screen.press("escape")
        await screen.sees("2,499 of 5,000 ticked")
        await asyncio.sleep(ANSWER_DELAY_SECONDS)
        await screen.press(*"-1", "enter", "y", "enter")
        assert await answer == 0 and ticks.ticked == list(range(2, 2500))


async def test_line_mode_numbers_the_items_and_says_what_changed():
    said, ticks = [], Checkboxes(FILES)
    questions = LineAsker(said.append, lambda: None, attended=True)
    question = Question("Undo?", ("Yes", "No"), yes_or_no=True, takes_words=False, ticks=ticks)
    answer = asyncio.ensure_future(questions.ask(question))
    await asyncio.sleep(0)
    assert "item 2: restore src/1.txt" in said[0] and "and 4,800 more" in said[0]
    assert questions.try_answer("-2", float("inf")) and not answer.done()
    assert said[-1] == "Unticked restore src/1.txt. 4,999 of 5,000 ticked."
    assert questions.try_answer("y", float("inf")) and await answer == 0
