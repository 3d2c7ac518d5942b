"""Print one turn: as text, as one JSON object, or as a stream of JSON lines."""

import shlex
from pathlib import Path
from typing import Any

import msgspec

from neo_tui.agent.events import CallStarted, Retrying, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Reply, ToolResult
from neo_tui.chat.events import ChatEvent, Info, Status
from neo_tui.chat.receipts import receipt_line
from neo_tui.cli.output import complain, note, say, say_json
from neo_tui.role.results import Finding, Verdict
from neo_tui.session.approvals import Refusal
from neo_tui.session.entries import Command, Receipt, Report, Spend, kind_of
from neo_tui.session.events import Alert, Recorded
from neo_tui.session.titles import title_of
from neo_tui.session.web_searches import searches_of

_LIVE = {
    TextDelta: "text_delta",
    ThinkingDelta: "thinking_delta",
    CallStarted: "call_started",
    Retrying: "retrying",
    Alert: "alert",
}


class TurnReport:
    def __init__(self, output: str, cwd: Path) -> None:
        self.findings: tuple[Finding, ...] = ()
        self.verdict: Verdict | None = None
        self.error: str | None = None
        self.interrupted = False
        self._output, self._cwd = output, cwd
        self._session_id = self._text = ""
        self._calls: dict[str, dict[str, Any]] = {}
        self._spend = Spend()
        self._receipt = self._last_alert = ""

    def hear(self, event: ChatEvent) -> None:
        if self._output == "stream-json":
            self._stream(event)
        if isinstance(event, Recorded) and isinstance(event.entry, Reply):
            for call, _ in searches_of(event.entry):
                self._progress(f"· {title_of(call, self._cwd)}")
        match event:
            case Status():
                self._session_id = event.session_id
            case Info(text) | Recorded(entry=Reply(text=text) | Command(output=text)) if text:
                self._text = text
            case CallStarted(call):
                self._calls[call.id] = {"name": call.name, "arguments": call.arguments}
                self._progress(f"· {title_of(call, self._cwd)}")
            case Recorded(entry=ToolResult() as result) if result.call_id in self._calls:
                self._calls[result.call_id]["ok"] = not result.failed
            case Recorded(entry=Report(findings)):
                self.findings = findings
            case Recorded(entry=Receipt() as receipt):
                self._end(receipt)
            case Retrying():
                note(f"{event.reason} Try {event.attempt} of {event.attempts} follows.")
            case Alert(text):
                self._last_alert = text
                complain(text)
        if (
            isinstance(event, Recorded)
            and isinstance(event.entry, Command)
            and event.entry.status != 0
        ):
            self.error = "The command failed."

    def finish(self, error: str | None, refusals: list[Refusal]) -> None:
        for refusal in refusals:
            flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in refusal.rules)
            remedy = f" To allow it: {flags}" if flags else ""
            complain(f"Refused {title_of(refusal.call, self._cwd)}. {refusal.reason}{remedy}")
        if self._output == "text":
            located = [f"{f.file}:{f.line}: {f.severity}: {f.title}" for f in self.findings]
            if results := "\n\n".join(filter(None, [self._text, "\n".join(located)])):
                say(results)
            self._progress(self._receipt)
        else:
            kind = {"type": "done"} if self._output == "stream-json" else {}
            say_json(kind | self._summary(error, refusals))
        if error and error != self._last_alert:
            complain(error)

    def _summary(self, error: str | None, refusals: list[Refusal]) -> dict[str, Any]:
        return {
            "ok": error is None,
            "session_id": self._session_id or None,
            "text": self._text,
            "error": error,
            "tool_calls": list(self._calls.values()),
            "denied": [
                {"name": each.call.name, "arguments": each.call.arguments, "reason": each.reason}
                for each in refusals
            ],
            "findings": msgspec.to_builtins(self.findings),
            "verdict": self.verdict,
            "cost_usd": self._spend.total,
        }

    def _end(self, receipt: Receipt) -> None:
        self._spend, self._receipt = receipt.spend, receipt_line(receipt)
        self.verdict = receipt.verdict
        if receipt.outcome == "completed" and receipt.reason:
            self._receipt += f"\n{receipt.reason}"
        self.interrupted = receipt.outcome == "interrupted"
        if receipt.outcome != "completed":
            self.error = receipt.reason or "Interrupted."

    def _progress(self, text: str) -> None:
        if self._output == "text" and text:
            note(text)

    def _stream(self, event: ChatEvent) -> None:
        if isinstance(event, Recorded):
            fields = msgspec.to_builtins(event.entry)
            del fields["kind"]
            say_json({"type": kind_of(event.entry), **fields})
        elif kind := _LIVE.get(type(event)):
            say_json({"type": kind, **msgspec.to_builtins(event)})
