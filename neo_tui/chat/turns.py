"""Run a turn or a `!command`, and leave a record of how it ended, whatever happens."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from neo_tui.agent.events import Stopped
from neo_tui.agent.messages import Prompt, Reply, text_block
from neo_tui.chat.receipts import receipt_line
from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.session.entries import Command, Ending, Notice, Receipt, Report, Steps
from neo_tui.session.hooks import HookRefused
from neo_tui.session.session import Session
from neo_tui.tools.capture import Capture

TURN_END_TRIES = 3


async def run_turn(
    session: Session, prompt: Prompt, label: str, pending: Callable[[], Sequence[Prompt]]
) -> Receipt:
    began, spent, start = time.monotonic(), session.log.spend, session.log.length
    outcome: Ending = "interrupted"  # It stays so if the task is cancelled.
    reason = ""
    try:
        stopped = await _with_hooks(session, prompt, pending)
        outcome, reason = stopped.outcome, stopped.reason
    except Exception as error:
        outcome, reason = "failed", f"A fault in neo: {error!r}"
    finally:
        steps = findings = None
        for each in session.log.read(start, kinds=[Steps, Report]):
            match each.entry:
                case Steps(checklist):
                    steps = (checklist.done, len(checklist.steps)) if checklist.steps else None
                case Report():
                    findings = len(each.entry.findings)
        seconds, spend = round(time.monotonic() - began, 2), session.log.spend.since(spent)
        receipt = Receipt(label, outcome, seconds, spend, reason, steps, findings)
        session.record(receipt)
        journal.note(session.wiring.db, session.origin, f"turn.{outcome}", receipt_line(receipt))
    return receipt


async def _with_hooks(
    session: Session, prompt: Prompt, pending: Callable[[], Sequence[Prompt]]
) -> Stopped:
    """A `turn_end` hook that refuses sends the model back to work, a few times at most."""
    if not session.log.read(kinds=[Reply], last=1):
        try:
            printed = await session.hooks.run("session_start")
        except BaseException as error:
            session.add(prompt)  # It is not sent, and it is not lost.
            if isinstance(error, HookRefused):
                return Stopped("failed", str(error))
            raise
        prompt = replace(prompt, content=[text_block(printed)] * bool(printed) + prompt.content)
    for tries_left in reversed(range(TURN_END_TRIES)):
        stopped = await session.turn(prompt, pending)
        try:
            if stopped.outcome == "completed":
                await session.hooks.run("turn_end")
            break
        except HookRefused as error:
            stopped, prompt = Stopped("failed", str(error)), Prompt([text_block(str(error))])
            if tries_left:
                session.record(Notice(str(error)))
    return stopped


async def run_shell(session: Session, command: str) -> None:
    output, printed, status, mask = Capture(), "", None, session.wiring.masker.mask
    try:
        result = await session.wiring.workspace.run(command, timeout=None, output=output)
        printed, status = result.output, result.status
    except (NeoError, OSError) as error:
        printed = str(error)
    finally:
        session.record(Command(mask(command), mask(printed or output.take()), status))
