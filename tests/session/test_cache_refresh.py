import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from harness.driver import until
from harness.script import Refuse, Say, call
from neo_tui.agent.messages import Usage
from neo_tui.chat.events import CommandReply
from neo_tui.journal.spending import has_spent_since
from neo_tui.providers.models import Model
from neo_tui.session import cache_refresh
from neo_tui.session.cache_refresh import count_refreshes

WRITTEN = {"input_tokens": 0, "cache_creation_input_tokens": 100_000, "output_tokens": 1}  # $0.50
READ = {"input_tokens": 0, "cache_read_input_tokens": 100_000, "output_tokens": 1}  # $0.02
REFRESHED = Say("x", usage=READ, stop="max_tokens")


class Clock:
    """Stands in for the time that a refresher waits through."""

    def __init__(self):
        self.now, self.waiting = 0.0, 0

    async def sleep(self, seconds):
        due = self.now + seconds
        self.waiting += 1
        try:
            await until(lambda: self.now >= due)
        finally:
            self.waiting -= 1

    async def pause(self, minutes, *drivers):
        """Let time pass in steps of 30 seconds, and each refresh end before the next step."""
        for _ in range(minutes * 2):
            await self.settle(drivers)
            self.now += 30
        await self.settle(drivers)

    async def settle(self, drivers):
        await asyncio.sleep(0.006)
        tasks = [each.chat.runtime.cache_refreshes for each in drivers]
        await until(lambda: self.waiting == sum(map(len, tasks)))


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(cache_refresh, "time", SimpleNamespace(time=lambda: clock.now))
    stand_in = SimpleNamespace(sleep=clock.sleep, create_task=asyncio.create_task)
    monkeypatch.setattr(cache_refresh, "asyncio", stand_in)
    return clock


@pytest.fixture
async def driver(model, open_chat, clock):
    model.script(Say("Hello", usage=WRITTEN))
    model.otherwise = lambda request: REFRESHED
    driver = open_chat()
    await driver.say("hi")
    return driver


async def test_a_pause_repeats_the_last_request_for_one_token_and_ends_within_half_an_hour(
    driver, model, clock
):
    seen = len(driver.events)
    await clock.pause(4, driver)
    assert len(model.requests) == 1
    await clock.pause(40, driver)
    first, *refreshes = model.requests
    assert refreshes == [first | {"max_tokens": 1}] * 6
    assert len(driver.events) == seen


async def test_refreshes_are_charged_to_the_day_and_the_session(driver, clock, neo):
    asked_at = time.time()
    await clock.pause(10, driver)
    (day,) = json.loads(neo("cost", "--json").stdout)["by_day"].values()
    assert (day["usd"], day["refresh_usd"]) == pytest.approx((0.54006, 0.04004))
    (session,) = json.loads(neo("sessions", "--json").stdout)
    assert session["cost_usd"] == pytest.approx(0.54006)
    assert not has_spent_since(driver.chat.runtime.db, asked_at)


async def test_the_cache_is_kept_while_a_question_waits(model, open_chat, clock):
    model.script(Say(call("ask", question="Which?", options=["a", "b"]), usage=WRITTEN))
    model.otherwise = lambda request: REFRESHED
    driver, asked = open_chat(), asyncio.Event()

    async def never_answer(question):
        asked.set()
        await asyncio.Event().wait()

    driver.answer = never_answer
    await driver.chat.submit("hi")
    await asked.wait()
    await clock.pause(5, driver)
    assert [each["max_tokens"] for each in model.requests[1:]] == [1]


@pytest.mark.parametrize("typed", ["/clear", "/model haiku", "/compact"])
async def test_a_cache_that_will_not_be_read_again_is_left_to_expire(driver, model, clock, typed):
    model.script("A summary")
    await driver.say(typed)
    sent = len(model.requests)
    await clock.pause(6, driver)
    assert len(model.requests) == sent


async def test_nothing_is_sent_once_the_cache_has_expired_during_sleep(driver, model, clock):
    await clock.settle([driver])
    clock.now += 3_600
    await clock.pause(10, driver)
    assert len(model.requests) == 1


@pytest.mark.parametrize("answer", [Say("x", usage=WRITTEN), Refuse(400), Refuse(529)])
async def test_a_refresh_that_finds_no_cache_is_the_last(driver, model, clock, answer):
    model.script(answer)
    await clock.pause(15, driver)
    assert (len(model.requests), driver.alerts) == (2, [])


@pytest.mark.parametrize("budget", ["keep_cache_minutes: 0", "daily_usd: 0.9"])
async def test_the_setting_and_the_cap_stop_refreshes_with_no_question(
    model, open_chat, clock, user_settings, budget
):
    user_settings(f"budget: {{{budget}}}")
    model.script(Say("Hello", usage=WRITTEN))
    driver = open_chat()
    await driver.say("hi")
    await clock.pause(6, driver)
    assert (len(model.requests), driver.questions) == (1, [])


@pytest.mark.parametrize(
    ("model_", "usage", "count"),
    [
        (Model("claude-opus-5-6"), Usage(cache_read=50_000), 6),
        (Model("claude-sonnet-4-5"), Usage(cache_read=50_000), 5),  # A read costs it more.
        (Model("claude-opus-5-6"), Usage(input=50_000), 0),
        (Model("claude-of-no-price"), Usage(cache_read=50_000), 0),
        (Model("gpt-6.2-sol", "openai"), Usage(cache_read=50_000), 0),
    ],
)
def test_the_prices_decide_how_long_a_cache_is_kept(model_, usage, count):
    assert count_refreshes(model_, usage, 30) == count


async def test_the_cost_report_gives_each_day_with_the_share_of_the_cache(model, open_chat, neo):
    model.script(Say("One", usage=WRITTEN), *[Say("More", usage=READ)] * 3)
    driver = open_chat()
    for _ in range(4):
        await driver.say("go")
    today = time.strftime("%Y-%m-%d")
    await driver.say("/cost")
    assert f"{today} | $0.56 | 75% | $0.00" in driver.events_of(CommandReply)[-1].text
    driver.chat.runtime.db.execute("UPDATE journal SET at = at - 3 * 86400 WHERE id = 1")
    assert neo("cost").stdout.split()[-4:] == [today, "$0.06", "100%", "$0.00"]
    days = json.loads(neo("cost", "--since", "7d", "--json").stdout)["by_day"]
    assert [day["cached_share"] for day in days.values()] == [0, 1]
    await driver.say("/cost --since 7d")
    assert "| $0.50 | 0% |" in driver.events_of(CommandReply)[-1].text
    assert "'soon' is not a valid time" in neo("cost", "--since", "soon").stderr
