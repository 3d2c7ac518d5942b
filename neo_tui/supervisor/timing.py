"""When a schedule is due: by cron in a time zone, at an interval, or once."""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from msgspec import Struct

from neo_tui.config.errors import UsageError, suggest
from neo_tui.config.wording import parse_duration

FURTHEST = 10 * 366 * 86_400  # seconds
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))


class Cron(Struct, frozen=True, tag="cron"):
    expression: str
    zone: str

    def after(self, moment: float) -> float | None:
        """A fixed time that the clocks skip falls at the end of the gap, and one that they repeat
        counts the first time. Asked in the repeated hour, cronsim offers that first time again."""
        times = CronSim(self.expression, datetime.fromtimestamp(moment, ZoneInfo(self.zone)))
        return next((each.timestamp() for each in times if each.timestamp() > moment), None)

    def __str__(self) -> str:
        return f"{self.expression} {self.zone}"


class Every(Struct, frozen=True, tag="every"):
    seconds: int
    start: float

    def after(self, moment: float) -> float | None:
        """Counted from the start, so that a late occurrence does not shift the next."""
        passed = math.floor((moment - self.start) / self.seconds)
        candidates = (self.start + (passed + ahead) * self.seconds for ahead in (1, 2))
        return next(each for each in candidates if each > moment)

    def __str__(self) -> str:
        unit, length = next(each for each in _UNITS if self.seconds % each[1] == 0)
        return f"every {self.seconds // length}{unit}"


class Once(Struct, frozen=True, tag="once"):
    at: float

    def after(self, moment: float) -> float | None:
        return self.at if self.at > moment else None

    def __str__(self) -> str:
        return "once"


Timing = Cron | Every | Once


def parse_timing(
    now: float, cron: str | None, every: str | None, at: str | None, tz: str | None
) -> Timing:
    match cron, every, at:
        case str(), None, None:
            return _cron(cron, zone_named(tz), now)
        case None, str(), None:
            if tz is not None:
                raise UsageError("--tz goes with --cron or --at. An interval has no time zone.")
            if every.strip().replace(".", "", 1).isdecimal():
                raise UsageError("--every needs a unit, as in 15m or 6h.")
            if not 1 <= (seconds := parse_duration(every)) <= FURTHEST:
                raise UsageError("--every is from one second to ten years.")
            return Every(round(seconds), now)
        case None, None, str():
            if (moment := parse_moment(at, now, zone_named(tz), ahead=True)) <= now:
                raise UsageError(f"{at} has passed. Give a time to come.")
            return Once(moment)
    raise UsageError("Say when, with just one of --cron EXPR, --every 15m and --at TIME.")


def zone_named(name: str | None) -> ZoneInfo:
    """With no name, this machine's."""
    try:
        if name is None:
            from tzlocal import get_localzone_name

            name = get_localzone_name() or "UTC"
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if name is None:
            raise UsageError("This machine's time zone has no name. Give one with --tz.") from None
        zones = {each.lower(): each for each in available_timezones()}
        if name.lower() in zones and zones[name.lower()] != name:
            return ZoneInfo(zones[name.lower()])
        hint = suggest(name, zones.values()) or " Write it like Europe/Paris."
        raise UsageError(f"There is no time zone {name[:60]!r}.{hint}") from None


def parse_moment(text: str, now: float, zone: ZoneInfo | None = None, ahead: bool = False) -> float:
    """From `2027-03-01 09:00`, `09:00` or `2h`. The last two lie `ahead` of now, or else behind."""
    text, way, moment = text.strip(), 1 if ahead else -1, math.inf
    with suppress(ValueError, OverflowError, UsageError):
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            today = datetime.fromtimestamp(now, zone).replace(
                hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0, fold=0
            )
            moment = (today + timedelta(way * ((today.timestamp() > now) != ahead))).timestamp()
        elif re.match(r"\d{4}-", text):
            given = datetime.fromisoformat(text)
            moment = given.replace(tzinfo=given.tzinfo or zone).timestamp()
        elif not text.isdigit():  # `9` could be an hour of the day.
            length = text.removeprefix("in ") if ahead else text.removesuffix(" ago")
            moment = now + way * parse_duration(length)
    if not 0 <= moment <= now + FURTHEST:
        raise UsageError(
            f"{text[:60]!r} is not a time in reach. Write it like 09:00, 2h or 2027-03-01 09:00."
        )
    return moment


def _cron(expression: str, zone: ZoneInfo, now: float) -> Cron:
    fields = _NICKNAMES.get(expression.strip().lower(), expression).split()
    cron, problem = Cron(" ".join(fields), zone.key), "it needs five fields"
    try:
        if len(fields) == 5 and len(expression) < 1_000:
            if cron.after(now):
                return cron
            problem = "no day matches it"
    except (CronSimError, TypeError, AssertionError, ValueError) as error:
        problem = str(error).lower() if isinstance(error, CronSimError) else "it cannot be read"
    raise UsageError(
        f"{expression[:60]!r} is not a cron expression: {problem}. Write the minute, hour, day,"
        " month and weekday, like '30 2 * * 1-5'."
    )
