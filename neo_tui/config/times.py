"""Parse a moment as people type it: a date, a time of day, or a distance from now."""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from neo_tui.config.errors import UsageError
from neo_tui.config.format import parse_duration

MAX_SECONDS_AHEAD = 10 * 366 * 86_400


def parse_time(text: str, now: float, zone: tzinfo | None = None, ahead: bool = False) -> float:
    """Parse `2027-03-01 09:00`, `09:00` or `2h`. The last two are in the past unless `ahead`."""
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
    if not 0 <= moment <= now + MAX_SECONDS_AHEAD:
        raise UsageError(
            f"{text[:60]!r} is not a valid time, or is too far off. "
            "Write it like 09:00, 2h or 2027-03-01 09:00."
        )
    return moment
