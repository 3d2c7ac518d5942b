"""The duty that reads messages from outside.

Words that a model has read can steer any later turn. So these never enter the supervisor's own
conversation: each gets a throwaway one, whose only tool proposes a run to the person.
"""

import json
from pathlib import Path
from typing import NoReturn

from neo_tui.agent.messages import Prompt, Reply, text_block, well_formed
from neo_tui.config.paths import Place
from neo_tui.journal.entries import Logged
from neo_tui.supervisor.mail import OUTSIDE, letters
from neo_tui.supervisor.notices import notify
from neo_tui.supervisor.records import update
from neo_tui.supervisor.station import Station, reason_of

MOST_USD = 1.0  # for one message


async def serve(station: Station) -> NoReturn:
    while True:
        seen = station.pulse.newest
        for message in letters(station.db, station.name, (OUTSIDE,), station.record().screened):
            try:
                remark = await _screen(station, message)
            except Exception as error:
                remark = f"It was not screened. {reason_of(error)}"
            if remark is not None:
                text = f"A message from {message.data['source']}. {remark}"
                notify(station.db, station.origin, text, message.data["words"])
            update(station.db, station.name, screened=message.id)
        await station.pulse.past(seen)


async def _screen(station: Station, message: Logged) -> str | None:
    """What to tell the person, or nothing if a proposal tells them already."""
    if not station.can_spare():  # Strangers must not use up what the person's own goals need.
        return "It was not screened, since half of today's cap is gone."
    from neo_tui.supervisor.catalog import catalog_of
    from neo_tui.supervisor.tools import Propose
    from neo_tui.supervisor.turns import opened

    source, place = message.data["source"], Place.at(Path(message.data["folder"]))
    quoted = json.dumps({"from": source, "text": message.data["words"]}, ensure_ascii=False)
    async with opened(station, "screening.md", (), "subagent") as session:
        budget = session.wiring.budget
        budget.cap_usd = min(budget.cap_usd, budget.spent_usd + MOST_USD)
        session.wiring.extra_tools.append(lambda each: Propose(station, each, place, source))
        texts = well_formed([catalog_of(place), quoted])
        stopped = await session.turn(Prompt(list(map(text_block, texts))))
        if stopped.outcome != "completed":
            return f"It was not screened. {stopped.reason}"
        last = session.log.read(kinds=[Reply], last=1)[0].entry
        assert isinstance(last, Reply)
        return None if last.calls else last.text[:500]
