"""Tell a chat's events as whole lines, each once."""

from collections.abc import Callable
from pathlib import Path
from textwrap import indent

from neo_tui.agent.events import Retrying, TextDelta
from neo_tui.agent.messages import Prompt, Reply, ToolCall, ToolResult
from neo_tui.chat.events import ChatEvent, Info, Opened, Status
from neo_tui.config.paths import abbreviate
from neo_tui.config.wording import counted, one_line
from neo_tui.plain.wording import checklist_words, without_markup, words_for
from neo_tui.session.entries import Entry, Receipt, Steps
from neo_tui.session.events import Alert, Recorded, Waiting
from neo_tui.session.titles import SHOWN_ELSEWHERE, title_of, verb_of
from neo_tui.session.web_searches import searches_of
from neo_tui.workflow.checklist import Checklist

DIFF_LINES = 80
FAILURE_LINES = 12
REPLAYED_PROMPTS = 2  # Every line of a resumed session is read aloud.


class Narrator:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.status = Status()
        self._say = say
        self._cwd, self._checklist = Path(), Checklist()
        self._titles: dict[str, str] = {}  # of the calls that await a result
        self._unsaid: list[str] = []  # the pieces of a line that is still arriving
        self._streamed = self._in_turn = False

    def hear(self, event: ChatEvent) -> None:
        match event:
            case TextDelta(text):
                self._stream(text)
            case Retrying(reason, attempt, attempts):
                again = " The reply starts again." * self._end_stream()
                self._say(f"{reason} Try {attempt} of {attempts} follows.{again}")
            case Recorded(entry=Prompt(typed=typed)) if self._in_turn:
                self._say(f"Delivered: {one_line(typed, 60)}")
            case Recorded(entry=Prompt()):
                self._in_turn = True
                self._say("Working.")
            case Recorded(entry=entry):
                self._tell(entry)
            case Opened():
                self._open(event)
            case Status():
                self._compare(self.status, event)
                self.status = event
            case Waiting(reason):
                self._say(reason)
            case Alert(text):
                self._say(f"Warning: {text}")
            case Info(text):
                self._say(without_markup(text))

    def _open(self, opened: Opened) -> None:
        self._cwd, tail = opened.launch.config.place.cwd, opened.tail
        self._checklist = Checklist()
        self._say(f"{'Resumed a' if tail else 'New'} session in {abbreviate(self._cwd)}.")
        prompts = [index for index, each in enumerate(tail) if isinstance(each.entry, Prompt)]
        if len(prompts) > REPLAYED_PROMPTS:
            tail = tail[prompts[-REPLAYED_PROMPTS] :]
        if tail and tail[0].position:
            self._say("Earlier messages are not shown.")
        for each in tail:
            self._tell(each.entry)

    def _compare(self, old: Status, new: Status) -> None:
        if new.model != old.model and not (old.model and new.session_id == old.session_id != ""):
            self._say(f"The model is {new.model}.")  # A saved session has a notice for a change.
        if new.read_only != old.read_only:
            self._say("Read-only: edits will ask." if new.read_only else "Writable again.")
        if new.decisions > old.decisions:
            self._say(f"{counted(new.decisions, 'decision')} to make: see /inbox.")

    def _tell(self, entry: Entry) -> None:
        match entry:
            case Prompt(typed=typed):
                if typed:
                    self._say(f"You: {typed}")
            case Reply():
                if not self._end_stream() and entry.text.strip():
                    self._say(entry.text.rstrip())
                for call, result in searches_of(entry):
                    self._tell_call(call)
                    self._tell_result(result)
                for call in entry.calls:
                    self._tell_call(call)
            case ToolResult():
                self._tell_result(entry)
            case Steps(checklist):
                self._say(checklist_words(checklist, self._checklist))
                self._checklist = checklist
            case _ if words := words_for(entry):
                if isinstance(entry, Receipt):
                    self._end_stream()
                    self._in_turn = False
                self._say(words)

    def _tell_call(self, call: ToolCall) -> None:
        self._titles[call.id] = title_of(call, self._cwd).replace(" · ", ", ")
        if call.name not in SHOWN_ELSEWHERE:
            self._say(f"Tool: {self._titles[call.id]}")

    def _tell_result(self, result: ToolResult) -> None:
        title = self._titles.pop(result.call_id, verb_of(result.tool))
        if result.failed and result.summary != "interrupted":
            lines = result.text.rstrip().split("\n")
            cut = f" The last {FAILURE_LINES} lines:" * (len(lines) > FAILURE_LINES)
            self._say(
                f"Failed: {title}.{cut}\n" + indent("\n".join(lines[-FAILURE_LINES:]), "    ")
            )
        elif result.diff:
            lines = result.diff.rstrip("\n").split("\n")
            more = len(lines) - DIFF_LINES
            shown = lines[:DIFF_LINES] + [f"and {counted(more, 'more line')}"] * (more > 0)
            self._say(f"Changed: {title}\n" + indent("\n".join(shown), "    "))

    def _stream(self, text: str) -> None:
        self._streamed = True
        ended, newline, rest = text.rpartition("\n")
        if newline:
            self._say("".join([*self._unsaid, ended]).removesuffix("\r"))
            self._unsaid.clear()
        self._unsaid.append(rest)

    def _end_stream(self) -> bool:
        """Whether any text had arrived."""
        if rest := "".join(self._unsaid):
            self._say(rest)
        streamed, self._streamed, self._unsaid = self._streamed, False, []
        return streamed
