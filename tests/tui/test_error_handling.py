"""Whatever goes wrong in one part, the shell and its turns go on."""

import shutil

import pytest

from harness.driver import until
from harness.script import Say
from neo_tui.tui.blocks import TranscriptBlock
from neo_tui.tui.keymap import Action
from neo_tui.tui.notifier import show_toast
from neo_tui.tui.screens.picker import Choice, PickerSource, pick_from


async def broken(*_):
    raise KeyError("unforeseen")


async def one_choice(*_):
    return [Choice(1, "One")]


class Unshowable(TranscriptBlock):
    def rows(self, width, palette):
        raise KeyError("in a block")


async def test_an_unforeseen_error_is_shown_and_the_running_turn_goes_on(shell, model):
    model.script(Say("Still here", fault="stall"))
    async with shell(faulty=True, size=(100, 40)) as screen:
        await screen.send("go")
        screen.tab.run_task(broken(), give_back="my words")
        await screen.sees("! A fault in neo: KeyError('unforeseen')")
        assert screen.tab.composer.text == "my words"
        for source in (PickerSource("List", broken), PickerSource("Preview", one_choice, broken)):
            screen.tab.run_task(pick_from(screen.app, source))
            await screen.sees(source.title)
            await screen.sees("unforeseen")
            await screen.press("down", "enter")
            if source.title == "List":
                await screen.press("escape")
        screen.tab.transcript.add(Unshowable())
        await screen.sees("in a block")
        model.release.set()
        await screen.sees("Still here")


async def test_a_widget_whose_handler_fails_still_takes_keys(shell, model, monkeypatch):
    model.script(Say("Still here", fault="stall"))
    async with shell(faulty=True, size=(100, 40)) as screen:
        await screen.send("go")
        composer = screen.tab.composer
        with monkeypatch.context() as patch:
            patch.setattr(type(composer), "on_key", broken, raising=False)
            await screen.press(*"abc")
        composer.set_interval(0.01, broken, repeat=5)
        await screen.sees("A fault in neo: KeyError('unforeseen')")
        await screen.press(*"on")
        assert composer.text.endswith("on") and screen.text.count("unforeseen") == 1
        model.release.set()
        await screen.sees("Still here")


async def test_a_screen_that_cannot_be_painted_ends_the_app_with_its_error(shell, monkeypatch):
    with pytest.raises(KeyError, match="in a block"):
        async with shell(faulty=True) as screen:
            monkeypatch.setattr(screen.tab.transcript, "render_lines", lambda _: {}["in a block"])
            screen.tab.transcript.refresh()
            await until(lambda: screen.app.return_code)


async def test_outside_text_stays_text_in_a_toast_and_a_tabs_title(shell, model):
    model.script("Noted")
    async with shell(size=(120, 30)) as screen:
        await screen.send("x[/dim] \x1b[2J")
        await screen.sees("Noted")
        screen.app.perform(Action.NEW_TAB)
        await screen.sees("x[/dim] ␛[2J")
        show_toast(screen.app, "[/ \x1b]0;title\x07 \0")
        await screen.sees("[/ ␛]0;title␇ ␀")


async def test_the_shell_outlives_its_folder(shell, repo):
    async with shell(size=(160, 40)) as screen:
        await screen.sees("README.md")
        shutil.rmtree(repo.path)
        await screen.sees("not known")
        await screen.press(*"still")
        assert screen.tab.composer.text == "still"


async def test_the_mouse_alone_scrolls_and_leaves_a_picker_and_the_help(shell):
    async with shell() as screen:
        await screen.click("F1 help")
        await screen.sees("› Show the keys")
        screen.app.screen.query_one(".list").scroll_lines(3)
        await screen.sees("› Find in this session")
        await screen.click("Show the keys")
        await screen.click("esc close")
        await screen.click("F1 help")
        await screen.click("· esc")
        await until(lambda: len(screen.app.screen_stack) == 1)
