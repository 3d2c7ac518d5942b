"""Keys that arrive at once, as from a quick typist or over a slow link."""

import pytest

from neo_tui.tui import app

F2, F4, F7, F9 = "\x1bOQ", "\x1bOS", "\x1b[18~", "\x1b[20~"
NEW_TAB, CLOSE_TAB, DOWN = "\x1b[111;3u", "\x1b[119;3u", "\x1b[B"


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine, an action can outlast the time for which keys are held."""
    monkeypatch.setattr(app, "MAX_HOLD_SECONDS", 60)


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


async def test_keys_follow_through_one_picker_after_another_and_back(shell, model):
    async with shell() as screen:
        await screen.burst(f"one {F2}thexx\x7f\x7fme\rlight\rtwo")
        assert (screen.workbench.palette.name, screen.tab.composer.text) == ("light", "one two")
    assert model.requests == []


async def test_words_typed_just_after_a_slash_command_reach_its_picker(shell):
    async with shell() as screen:
        await screen.burst("/search\rwalrus")
        await screen.sees("walrus")
        assert (len(screen.app.screen_stack), screen.tab.composer.text) == (2, "")
        await screen.press("escape", "up")
        assert screen.tab.composer.text == "/search"


async def test_a_move_in_a_picker_is_not_undone_by_the_list_that_arrives_after_it(shell):
    async with shell() as screen:
        await screen.burst(f"{F2}theme\rd{DOWN}\r")
        assert screen.workbench.palette.name == "dusk"


async def test_each_tab_gets_the_words_typed_for_it_and_a_closed_one_leaves_its_draft(shell):
    async with shell() as screen:
        await screen.burst(f"one{NEW_TAB}two{F7} more{NEW_TAB}three{CLOSE_TAB}")
        assert [tab.composer.text for tab in screen.workbench.tabs] == ["one more", "two"]
        await screen.press("up")
        assert screen.tab.composer.text == "three"


async def test_typing_in_the_sidebar_and_a_paste_in_the_viewer_reach_the_composer(shell):
    async with shell(size=(200, 50)) as screen:
        await screen.burst(f"{F9}just look{F4}{paste(' at')} this")
        assert screen.tab.composer.text == "just look at this"


async def test_readline_keys_cut_put_back_and_transpose(shell):
    async with shell() as screen:
        composer = screen.tab.composer
        await screen.burst("see src/a.py now\x17\x17")
        assert composer.text == "see "
        await screen.burst("\x01\x19")
        assert composer.text == "src/a.py nowsee "
        await screen.burst("\x0b\x15teh\x14 \x19")
        assert composer.text == "the src/a.py nowsee "


async def test_escapes_pasted_for_a_picker_never_reach_the_screen(shell):
    async with shell() as screen:
        await screen.burst(F2 + paste("a\x1b[2Jb"))
        await screen.sees("a␛[2Jb")
        await screen.press("escape")
        await screen.send("/search c\x1b[2Jd")
        await screen.sees("c␛[2Jd")
