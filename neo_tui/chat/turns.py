"""Run a turn or a `!command`, and leave a record of how it ended, whatever happens."""

import time
from collections.abc import Callable, Sequence

from neo_tui.agent.messages import Prompt
from neo_tui.chat.faults import message_of
from neo_tui.chat.receipts import receipt_line
from neo_tui.config.errors import NeoError
from neo_tui.journal import entries as journal
from neo_tui.session.entries import Command, Ending, Receipt, Report, Steps
from neo_tui.session.hooked_turn import hooked_turn
from neo_tui.session.session import Session
from neo_tui.tools.capture import Capture


async def run_turn(
    session: Session, prompt: Prompt, label: str, pending: Callable[[], Sequence[Prompt]]
) -> Receipt:
    began, spent, start = time.monotonic(), session.log.spend, session.log.length
    outcome: Ending = "interrupted"  # It stays so if the task is cancelled.
    reason = ""
    try:
        stopped = await hooked_turn(session, prompt, pending)
        outcome, reason = stopped.outcome, stopped.reason
    except Exception as error:
        outcome, reason = "failed", message_of(error)
    finally:
        for alert in session.wiring.workspace.take_alerts():  # Those of interrupted commands.
            session.alert(alert)
        steps = findings = None
        for each in session.log.read(start, kinds=[Steps, Report]):
            match each.entry:
                case Steps(checklist):
                    steps = (checklist.done, len(checklist.steps)) if checklist.steps else None
                case Report():
                    findings = len(each.entry.findings)
        seconds, spend = round(time.monotonic() - began, 2), session.log.spend.since(spent)
        reason = session.wiring.masker.mask(reason)  # A gateway may quote the key that it refused.
        receipt = Receipt(label, outcome, seconds, spend, reason, steps, findings)
        session.record(receipt)
        journal.note(session.wiring.db, session.origin, f"turn.{outcome}", receipt_line(receipt))
    return receipt


async def run_shell(session: Session, command: str) -> None:
    output, printed, status, mask = Capture(), "", None, session.wiring.masker.mask
    try:
        result = await session.wiring.workspace.run(command, timeout=None, output=output)
        printed, status = result.output, result.status
    except (NeoError, OSError) as error:
        printed = str(error)
    finally:
        session.record(Command(mask(command), mask(printed or output.take()), status))
