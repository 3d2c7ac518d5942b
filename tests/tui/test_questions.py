"""A question is answered only by someone who can see it, and with what was meant for it."""

import asyncio

import pytest

from harness.driver import until
from harness.script import Say, call
from neo_tui.chat.events import ANSWER_DELAY_SECONDS
from neo_tui.tui import blocks

WRITE = call("write_file", path="neo.yaml", content="model: haiku\n")


@pytest.fixture
def asked(model):
    async def ask(screen):
        model.script(Say(WRITE), "Fine")
        await screen.send("go")
        await screen.sees("Change this file?")
        await asyncio.sleep(ANSWER_DELAY_SECONDS)

    return ask


@pytest.fixture
def just_shown(monkeypatch):
    """However slow the machine, a question that has been shown afresh is still too new."""

    def since(screen):
        monkeypatch.setattr(blocks, "ANSWER_DELAY_SECONDS", 600)
        screen.tab.questions.box.shown_at -= 1200
        screen.tab.composer.typed_at -= 1200

    return since


@pytest.mark.parametrize(("cover", "shown"), [("f2", "Actions"), ("f4", "close")])
async def test_an_enter_that_follows_what_covered_a_question_does_not_answer_it(
    shell, asked, just_shown, cover, shown
):
    async with shell() as screen:
        await asked(screen)
        just_shown(screen)
        box = screen.tab.questions.box
        await screen.press(cover)
        await screen.sees(shown)
        await screen.press("escape", "enter")
        assert not box.answer.done()


async def test_a_click_on_its_way_does_not_answer_but_a_later_one_does(
    shell, asked, just_shown, repo
):
    async with shell() as screen:
        await asked(screen)
        just_shown(screen)
        box = screen.tab.questions.box
        screen.tab.questions.restart_delay()
        await screen.click("› 1")
        assert not box.answer.done()
        just_shown(screen)
        await screen.click(box.question.options[0])
        await until((repo.path / "neo.yaml").exists)


async def test_commands_and_keys_are_no_answer_and_the_question_stays_in_view(shell, asked, model):
    async with shell() as screen:
        await asked(screen)
        for typed in ("/context", "!seq 40", "sk-ant-api03-" + "x" * 40):
            await screen.press("x", "backspace")
            await screen.send(typed)
        await screen.sees("must wait")
        await until(lambda: len(screen.tab.transcript.blocks) >= 6)
        assert screen.tab.transcript.blocks[-1] is screen.tab.questions.box
        assert len(model.requests) == 1


async def test_words_given_as_an_answer_are_kept_in_the_history(shell, asked):
    async with shell() as screen:
        await asked(screen)
        await screen.press(*"use toml", "enter")
        await screen.sees("✓ Done")
        assert "use toml" in await screen.tab.call(lambda c: c.saved.load_prompts())


async def test_a_question_does_not_outlive_its_session(shell):
    async with shell() as screen:
        await screen.send("/model")
        await screen.sees("Which model?")
        await screen.press("f2", *"/clear", "enter")
        await until(lambda: screen.tab.questions.box is None)


async def test_a_question_behind_the_viewer_says_so(shell, model):
    model.script(Say(WRITE, fault="stall"))
    async with shell() as screen:
        await screen.send("go")
        await screen.press("f4")
        model.release.set()
        await screen.sees("Close the viewer")


async def test_a_message_sent_from_under_the_viewer_brings_the_transcript_back(shell, model):
    model.script("Here I am")
    async with shell() as screen:
        await screen.press("f4", "f6", *"hi", "enter")
        await screen.sees("Here I am")


@pytest.mark.parametrize(("typed", "shown"), [("/plan it", "/plan it"), ("/plna", "Did you mean")])
async def test_a_phase_or_a_mistyped_command_is_no_answer(shell, asked, typed, shown):
    async with shell() as screen:
        await asked(screen)
        box = screen.tab.questions.box
        await screen.burst(f"{typed} \r")
        await screen.sees(shown)
        assert not box.answer.done()
