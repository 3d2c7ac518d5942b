import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from harness.driver import until
from harness.runs import bash, finish, stalled
from harness.script import Refuse
from neo_tui.config.paths import Place
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.order import Order
from neo_tui.store.database import connect
from neo_tui.supervisor.firing import fire_due
from neo_tui.supervisor.schedules import (
    Job,
    add_schedule,
    claim_due,
    find_schedule,
    pause_schedule,
    resume_schedule,
)
from neo_tui.supervisor.timing import Cron, Every, Once

T = 1_800_000_000.0
TIDY = Job(Order("developer", "Tidy up"), "/gone")


@pytest.fixture
def db():
    with closing(connect()) as db:
        yield db


@pytest.fixture
def add(db, repo):
    def add(timing, job=None, now=T):
        return add_schedule(db, Place.at(repo.path), "job", timing, job, now)

    return add


@pytest.mark.parametrize(
    ("zone", "eve", "times"),
    [
        ("Europe/Berlin", "2027-03-27", ["03:00+02:00", "02:30+02:00"]),  # There is no 02:30.
        ("Europe/Berlin", "2027-10-30", ["02:30+02:00", "02:30+01:00"]),  # There are two.
        ("America/New_York", "2027-03-13", ["03:00-04:00", "02:30-04:00"]),
        ("America/New_York", "2027-11-06", ["02:30-05:00", "02:30-05:00"]),
    ],
)
async def test_half_past_two_fires_once_on_a_night_when_the_clocks_change(
    shut_office, add, zone, eve, times
):
    noon = datetime.fromisoformat(f"{eve} 12:00").replace(tzinfo=ZoneInfo(zone)).timestamp()
    add(Cron("30 2 * * *", zone), now=noon)
    fired = []
    for minute in range(0, 48 * 60, 5):
        before = len(shut_office.did("briefing"))
        await fire_due(shut_office.station, now := noon + minute * 60)
        when = datetime.fromtimestamp(now, ZoneInfo(zone)).isoformat(timespec="minutes")
        fired += [when[11:]] * (len(shut_office.did("briefing")) - before)
    assert fired == times


def test_a_daemon_that_starts_in_the_repeated_hour_fires_once(db, add):
    first = datetime.fromisoformat("2027-10-31T02:30+02:00").timestamp()
    add(Cron("30 2 * * *", "Europe/Berlin"), now=first - 600)
    claims = [bool(claim_due(db, first + minutes * 60)) for minutes in (40, 41, 60, 120)]
    assert claims == [True, False, False, False]


def test_missed_occurrences_collapse_into_one(db, add):
    add(Every(60, T))
    assert [bool(claim_due(db, T + 1_000)) for _ in range(2)] == [True, False]
    assert find_schedule(db, "job").next_at == T + 1_020


def test_a_clock_that_is_set_back_repeats_nothing(db, add):
    add(Cron("0 * * * *", "UTC"))
    assert claim_due(db, T + 3_600)
    pause_schedule(db, "job")
    resume_schedule(db, "job", T + 10)
    assert not any(claim_due(db, T + seconds) for seconds in range(0, 7_200, 600))
    assert claim_due(db, T + 7_200)


def test_of_many_rivals_one_gets_the_occurrence(add):
    def claim(_):
        with closing(connect()) as db:
            return bool(claim_due(db, T + 60))

    add(Every(60, T))
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(claim, range(8))) == 1


def test_a_pause_skips_what_recurs_and_only_delays_a_one_shot(db, add):
    add(Once(T + 60))
    pause_schedule(db, "job")
    assert not claim_due(db, T + 100)
    resume_schedule(db, "job", T + 100)
    assert [bool(claim_due(db, T + 100)) for _ in range(2)] == [True, False]
    assert find_schedule(db, "job").status == "done"

    add(Every(60, T))
    pause_schedule(db, "job")
    assert resume_schedule(db, "job", T + 100).next_at == T + 120


async def test_a_scheduled_run_cannot_push_whatever_the_rules_allow(
    office, add, voices, model, repo, tmp_path, user_settings
):
    remote = tmp_path / "remote.git"
    repo.git("clone", "--bare", ".", str(remote))
    repo.git("remote", "add", "origin", str(remote))
    user_settings("sandbox: {outside: [git push]}\npermissions: {allow: [bash]}")
    push = bash(f"git push {remote} HEAD:refs/heads/pushed", needs=["outside"])
    voices.worker = lambda request: finish() if len(request["messages"]) > 1 else push
    now = time.time()
    add(Once(now + 0.1), Job(Order("developer", "Tidy up", git_strategy="branch"), "/gone"), now)
    await until(lambda: office.did("run"))

    (run,) = office.runs()
    assert (run.status, run.meta) == ("completed", {"schedule": "job"})
    assert "Not run" in model.sent[0]
    assert [each.name for each in (remote / "refs/heads").iterdir()] == []
    assert voices.requests == []
    assert office.station.allowance().spent_usd == 0


@pytest.mark.slow
async def test_an_occurrence_is_skipped_while_the_last_run_goes_on(shut_office, add, voices):
    voices.worker = lambda _: stalled(finish())
    add(Every(60, T), TIDY)
    await fire_due(shut_office.station, T + 60)
    await fire_due(shut_office.station, T + 120)
    assert len(shut_office.runs()) == len(shut_office.did("schedule.skipped")) == 1


@pytest.mark.slow
async def test_three_failures_in_a_row_pause_it(shut_office, daemons, add, voices, monkeypatch):
    voices.worker = Refuse(401, "authentication_error", "The key is wrong")
    add(Every(60, T), TIDY)
    await fire_due(shut_office.station, T + 60)
    assert daemons.rest(shut_office.runs()[0].id).status == "failed"
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    for minute, status in ((2, "active"), (3, "paused")):
        await fire_due(shut_office.station, T + minute * 60)
        assert find_schedule(daemons.db, "job").status == status
    assert "failed 3 times in a row" in list_decisions(daemons.db, type="notice")[-1].question


def test_the_commands(daemons, neo):
    added = neo("schedule", "add", "Nightly", "-p", "Tidy", "--cron", "30 2 * * *", "--tz", "UTC")
    assert added.stdout.startswith("Added nightly. Next: ")
    assert "Nothing is running to fire it" in added.stderr
    (listed,) = daemons.json("schedule", "list")
    assert (listed["when"], listed["agent"]) == ("30 2 * * * UTC", "developer")
    assert listed["next_at"].endswith("T02:30:00Z")
    assert daemons.json("schedule", "pause", "nightly")["status"] == "paused"
    assert "paused  developer in shop: Tidy" in neo("schedule").stdout
    assert daemons.json("schedule", "resume", "nightly")["status"] == "active"
    for wrong, words in {
        "add nightly -p x --every 1h": "There is a schedule nightly",
        "add b --every 1h": "needs a prompt",
        "add b -p x --every 1h --agent featur": "Did you mean feature",
        "add b -p x --every 1h --briefing": "starts no run",
        "add b -p sk-ant-test-0123456789abcdef --every 1h": "holds a secret",
        "add ../b --briefing --every 1h": "cannot name a schedule",
        "remove nighty": "Did you mean nightly",
    }.items():
        refused = neo("schedule", *wrong.split())
        assert (refused.returncode, words in refused.stderr) == (2, True), refused.stderr
    assert neo("schedule", "remove", "nightly").stdout == "Removed nightly.\n"
    assert daemons.json("schedule") == []
