"""`neo -p`: one turn of a chat, with nobody to ask."""

import asyncio
import signal
import sys
from contextlib import closing

from msgspec import Struct

from neo_tui.agent.messages import Block
from neo_tui.chat.attachments import MAX_BYTES, piped_block
from neo_tui.chat.chat import Chat
from neo_tui.chat.faults import message_of
from neo_tui.chat.launch import Launch
from neo_tui.chat.router import Native
from neo_tui.cli.turn_report import TurnReport
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import counted, parse_duration
from neo_tui.role.results import SEVERITIES, Severity
from neo_tui.session.catalog import Summary
from neo_tui.session.housekeeping import fork_session
from neo_tui.store.database import connect
from neo_tui.store.locks import Held


class OneTurn(Struct, frozen=True):
    typed: str
    output: str
    allow: tuple[str, ...]
    fork: bool
    budget: float | None
    timeout: str | None
    fail_on: Severity | None

    def run(self, launch: Launch, session: Summary | None) -> int:
        if not self.typed.strip():
            raise UsageError("-p needs some text.")
        seconds = parse_duration(self.timeout) if self.timeout else None
        piped = (
            sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin and not sys.stdin.isatty() else b""
        )
        attached = [piped_block(piped)] if piped.strip() else []
        session_id = session.id if session else None
        if self.fork and session:
            with closing(connect()) as db:
                session_id = fork_session(db, launch.config.place, session)
        return asyncio.run(self._converse(launch, session_id, attached, seconds))

    async def _converse(
        self, launch: Launch, session_id: str | None, attached: list[Block], seconds: float | None
    ) -> int:
        report = TurnReport(self.output, launch.config.place.cwd)
        try:
            chat = Chat(launch, report.hear, None, session_id)
        except Held as held:
            raise Held(f"{held} Add --fork to go on in a copy.") from None
        if any(rule.startswith(("outside:", "git:", "mcp")) for rule in self.allow):
            await chat.wiring.recorder.gaps()  # Its links would look like changes to the code.
        chat.wiring.approvals.gate.allow(self.allow)
        if self.budget is not None:
            chat.wiring.budget.cap_usd = self.budget
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, chat.interrupt)
        warming = asyncio.create_task(chat.warm_up())
        timed_out = False
        try:
            if isinstance(route := chat.router.route(self.typed), Native) and route.name == "run":
                self._refuse_turn_flags()
            await chat.submit(self.typed, attached)
            tasks = chat.work.tasks
            await asyncio.wait_for(chat.idle(), seconds)
            for task in tasks:
                if not task.cancelled() and (fault := task.exception()):
                    report.error = message_of(fault)
        except TimeoutError:
            timed_out = True
        finally:
            warming.cancel()
            await chat.close()
        refusals = chat.wiring.approvals.refusals
        error = f"Timed out after {self.timeout}." if timed_out else report.error
        if not error and (unasked := sum(refusal.unasked for refusal in refusals)):
            error = f"{counted(unasked, 'call')} needed someone to allow it."
        error = error or self._findings_error(report)
        report.finish(error, refusals)
        return 130 if report.interrupted and not timed_out else int(bool(error))

    def _refuse_turn_flags(self) -> None:
        """These limit the chat's own turn, and a background run would escape them."""
        flags = {
            "--allow": self.allow or None,
            "--timeout": self.timeout,
            "--fail-on": self.fail_on,
        }
        if given := [flag for flag, value in flags.items() if value is not None]:
            raise UsageError(
                f"{given[0]} does not apply to a background run. See `neo run --help`."
            )

    def _findings_error(self, report: TurnReport) -> str | None:
        if self.fail_on and report.verdict is None:
            return "No review was recorded, so --fail-on has nothing to judge. Use /review."
        failing = SEVERITIES[: SEVERITIES.index(self.fail_on) + 1] if self.fail_on else ()
        count = sum(finding.severity in failing for finding in report.findings)
        return f"{counted(count, 'finding')} at or above {self.fail_on}." if count else None
