"""The service that reads messages from outside.

Words that a model has read can steer any later turn. So these never enter the supervisor's own
conversation: each gets a throwaway one, whose only tool proposes a run to the person.
"""

import json
from pathlib import Path
from typing import NoReturn

from neo_tui.agent.messages import Prompt, Reply, replace_surrogates, text_block
from neo_tui.config.paths import Project
from neo_tui.journal.entries import JournalEntry
from neo_tui.session.errors import format_error
from neo_tui.supervisor.context import DaemonContext
from neo_tui.supervisor.inbox import notify
from neo_tui.supervisor.messages import EXTERNAL_MESSAGE, read_messages
from neo_tui.supervisor.store import update_supervisor

MAX_USD = 1.0  # for one message


async def serve(context: DaemonContext) -> NoReturn:
    while True:
        seen = context.journal_watcher.newest
        for message in read_messages(
            context.db, context.name, (EXTERNAL_MESSAGE,), context.record().screened
        ):
            try:
                remark = await _screen_message(context, message)
            except Exception as error:
                remark = f"It was not screened. {format_error(error)}"
            if remark is not None:
                text = f"A message from {message.data['source']}. {remark}"
                notify(context.db, context.origin, text, message.data["words"])
            update_supervisor(context.db, context.name, screened=message.id)
        await context.journal_watcher.wait_past(seen)


async def _screen_message(context: DaemonContext, message: JournalEntry) -> str | None:
    """Return a notice for the user, or None if the model has proposed a run instead."""
    if not context.has_spare_budget():  # Outsiders must not use up the user's budget.
        return "No model read it, since half of today's cap is spent."
    from neo_tui.runs.pipeline.registry import format_catalog
    from neo_tui.session.budget import SpendingCap
    from neo_tui.supervisor.agent.conversation import open_supervisor_session
    from neo_tui.supervisor.agent.tools import ProposeRunTool

    source, project = message.data["source"], Project.at(Path(message.data["folder"]))
    quoted = json.dumps({"from": source, "text": message.data["words"]}, ensure_ascii=False)
    cap = SpendingCap(min(context.daily_budget().left_usd, MAX_USD), needs_prices=False)
    async with open_supervisor_session(
        context,
        "screening.md",
        (),
        [lambda it: ProposeRunTool(context, project, source, it.session.end_turn)],
        lambda: cap,
        "subagent",
    ) as turns:
        texts = replace_surrogates([format_catalog(project), quoted])
        ended = await turns.run(Prompt(list(map(text_block, texts))))
        if ended.outcome != "completed":
            return f"It was not screened. {ended.reason}"
        last = turns.session.store.read(kinds=[Reply], last=1)[0].entry
        assert isinstance(last, Reply)
        return None if last.calls else last.text[:500]
