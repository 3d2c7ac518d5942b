"""Run a turn or a `!command`, and leave a record of how it ended, whatever happens."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from neo_tui.agent.messages import Prompt
from neo_tui.chat.faults import message_of
from neo_tui.chat.receipts import receipt_line
from neo_tui.config.errors import NeoError
from neo_tui.config.wording import one_line
from neo_tui.journal import entries as journal
from neo_tui.role.results import verdict
from neo_tui.safety.grant import Access
from neo_tui.session.entries import Command, Ending, Receipt, Report, Steps
from neo_tui.session.hooked_turn import hooked_turn
from neo_tui.session.reviews import caveat_of, latest_review, required_review
from neo_tui.session.session import Session
from neo_tui.tools.capture import Capture

REVIEW = "Review"  # the label of a /review turn


async def run_turn(
    session: Session, prompt: Prompt, label: str, pending: Callable[[], Sequence[Prompt]]
) -> Receipt:
    began, spent, start = time.monotonic(), session.log.spend, session.log.length
    outcome: Ending = "interrupted"  # It stays so if the task is cancelled.
    reason = ""
    try:
        if label == REVIEW:
            from neo_tui.chat.pull_guard import guard_review  # It loads git and GitHub's client.

            await guard_review(session, prompt.typed)
        stopped = await hooked_turn(session, prompt, pending)
        outcome, reason = stopped.outcome, stopped.reason
    except Exception as error:
        outcome, reason = "failed", message_of(error)
    finally:
        for alert in session.wiring.workspace.take_alerts():  # Those of interrupted commands.
            session.alert(alert)
        seconds, spend = round(time.monotonic() - began, 2), session.log.spend.since(spent)
        receipt = _with_steps(Receipt(label, outcome, seconds, spend, reason), session, start)
        read_review = required_review if _asks_for_findings(label, prompt) else latest_review
        if review := read_review(session.log, start):
            receipt = _with_review(receipt, review)
        # A gateway may quote the key that it refused.
        receipt = replace(receipt, reason=session.wiring.masker.mask(receipt.reason))
        session.record(receipt)
        journal.note(
            session.wiring.db, session.origin, f"turn.{receipt.outcome}", receipt_line(receipt)
        )
    return receipt


def _with_steps(receipt: Receipt, session: Session, start: int) -> Receipt:
    """Add the checklist, if this turn changed it. Steps left open make the turn unfinished."""
    checklist = session.checklist
    if not (checklist.steps and session.log.read(start, kinds=[Steps], last=1)):
        return receipt
    receipt = replace(receipt, steps=(checklist.done, len(checklist.steps)))
    is_plan = checklist.is_untouched and session.grant().access is not Access.WRITE
    if receipt.outcome != "completed" or is_plan or not checklist.unfinished:
        return receipt
    reason = f"Not done: {one_line('; '.join(checklist.unfinished), 300)}"
    return replace(receipt, outcome="unfinished", reason=reason)


def _asks_for_findings(label: str, prompt: Prompt) -> bool:
    """The user's own prompt for /review may ask for a review in words alone."""
    return label == REVIEW and any("`findings`" in it.get("text", "") for it in prompt.content)


def _with_review(receipt: Receipt, review: Report) -> Receipt:
    """Add the verdict. A turn that stopped early, or left steps open, approves nothing."""
    outcome, reason = receipt.outcome, receipt.reason
    if outcome in ("completed", "unfinished") and (caveat := caveat_of(review)):
        outcome, reason = "failed" if review.incomplete else "completed", caveat
    judged = verdict(review.findings, outcome != "completed", review.no_changes)
    count = len(review.findings) if review.findings or judged == "approved" else None
    return replace(receipt, outcome=outcome, reason=reason, findings=count, verdict=judged)


async def run_shell(session: Session, command: str) -> None:
    output, printed, status = Capture(), "", None
    try:
        result = await session.wiring.workspace.run(command, timeout=None, output=output)
        printed, status = result.output, result.status
    except (NeoError, OSError) as error:
        printed = str(error)
    finally:
        session.record(Command(command, printed or output.take(), status))
