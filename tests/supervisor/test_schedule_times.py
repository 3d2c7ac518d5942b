from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neo_tui.config.errors import UsageError
from neo_tui.config.times import parse_time
from neo_tui.supervisor.schedules import Cron, Every, Once, parse_timing

PARIS = ZoneInfo("Europe/Paris")
NOW = datetime(2027, 3, 27, 12, tzinfo=PARIS).timestamp()  # the day before the clocks go forward
ZONES = ("Europe/Paris", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "UTC")


def timing(cron=None, every=None, at=None, tz=None):
    return parse_timing(NOW, cron, every, at, tz)


@given(
    st.sampled_from(["30 2 * * *", "*/20 * * * *", "0 0 * * *", "15 1-3 * * *", "0 * * * 0"]),
    st.sampled_from(ZONES),
    st.floats(NOW, NOW + 366 * 86_400),
)
def test_the_next_time_is_always_ahead(expression, zone, moment):
    assert moment < Cron(expression, zone).after(moment) <= moment + 8 * 86_400


@given(st.integers(1, 10**6), st.floats(NOW, NOW + 1), st.floats(0, 10**7))
def test_an_interval_does_not_drift(seconds, start, later):
    every = Every(seconds, start)
    first = every.after(start + later)
    assert 0 < first - (start + later) <= seconds + 1e-3
    assert every.after(first) - first == pytest.approx(seconds, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("13:00", "2027-03-27T13:00+01:00"),
        ("9:00", "2027-03-28T09:00+02:00"),
        ("2h", "2027-03-27T14:00+01:00"),
        ("in 90m", "2027-03-27T13:30+01:00"),
        ("2027-04-01 09:00", "2027-04-01T09:00+02:00"),
        ("2027-04-01T09:00:00Z", "2027-04-01T09:00+00:00"),
    ],
)
def test_a_future_time_is_parsed(text, meant):
    assert timing(at=text, tz="europe/paris") == Once(datetime.fromisoformat(meant).timestamp())


@pytest.mark.parametrize(("text", "hours"), [("2h", 2), ("2h ago", 2), ("11:00", 1), ("13:00", 23)])
def test_a_past_time_is_parsed(text, hours):
    assert parse_time(text, NOW, PARIS) == NOW - hours * 3_600


def test_a_cron_alias_uses_the_machines_time_zone():
    cron = timing(cron="@daily")
    assert cron.expression == "0 0 * * *"
    assert ZoneInfo(cron.zone)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "just one of"),
        ({"cron": "@daily", "every": "1h"}, "just one of"),
        ({"cron": ""}, "five fields"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 */31 2 1#5"}, "no day matches"),
        ({"cron": "0 0 * * 1L/2"}, "not a cron expression"),
        ({"cron": "@daily", "tz": "Europe/Pariss"}, "Did you mean Europe/Paris"),
        ({"cron": "@daily", "tz": "../../etc/passwd"}, "no time zone"),
        ({"cron": "@daily", "tz": "Europe"}, "no time zone"),
        ({"cron": "@daily", "tz": ""}, "no time zone"),
        ({"every": "0s"}, "not a length"),
        ({"every": "0.2s"}, "from one second"),
        ({"every": "15"}, "needs a unit"),
        ({"every": "9" * 400 + "s"}, "to ten years"),
        ({"every": "1h", "tz": "UTC"}, "no time zone"),
        ({"at": "2020-01-01"}, "has passed"),
        ({"at": "25:00"}, "not a valid time"),
        ({"at": "9"}, "not a valid time"),
        ({"at": "9999-12-31"}, "not a valid time"),
        ({"at": "soon"}, "not a valid time"),
    ],
)
def test_a_wrong_time_gets_one_clear_message(given, words):
    with pytest.raises(UsageError, match=words):
        timing(**given)
