"""What the model has in view, and how that is rebuilt from a saved session."""

from collections import Counter
from itertools import takewhile

from neo_tui.agent.history import History
from neo_tui.agent.messages import Block, Message, Prompt, Reply, ToolResult, text_block
from neo_tui.session.entries import (
    Command,
    Compacted,
    Dropped,
    Entry,
    Moved,
    Opening,
    Recalled,
    Restored,
    Told,
)
from neo_tui.session.log import Log
from neo_tui.session.timeline import live_entries

_CHARS_PER_TOKEN = 3.5
_IMAGE_TOKENS = 1_600


class Context:
    def __init__(self, opening: Opening) -> None:
        self.opening = opening
        self.recalled: Recalled | None = None
        self.commands: list[Command] = []  # run with `!` since the last prompt
        self.news: list[Block] = []  # told since the last prompt
        self._restart()

    @classmethod
    def rebuild(cls, log: Log) -> "Context":
        """Reads only as far back as the last compaction."""
        opening = log.read(stop=1)[0].entry
        assert isinstance(opening, Opening)
        context = cls(opening)
        for recalled in live_entries(log, [Recalled]):
            assert isinstance(recalled, Recalled)
            context.recalled = recalled
        entries = live_entries(log, summarised=False)
        if not any(isinstance(entry, Prompt) for entry in entries):
            # Commands from before a compaction may still be waiting for their message.
            waiting = _unsent(live_entries(log, [Prompt, Command]))
            context.commands = waiting[: len(waiting) - len(_unsent(entries))]
        for entry in entries:
            if isinstance(entry, Message):
                context.history.add(entry)
            context.note(entry)
        return context

    def note(self, entry: Entry) -> None:
        """Take account of an entry. Whoever makes a message adds it to the history."""
        match entry:
            case Prompt():
                self.commands = []
                self._count("your messages", estimate_tokens([*entry.content, *self.news]))
                self.history.add(Prompt(self.news))
                self.news = []
            case Told():  # It may come in mid-turn, when the history cannot take it.
                self.news.append(text_block(f"(News from neo, not from the user:\n{entry.text})"))
            case Reply():
                self.replies += 1
                self._count("replies", estimate_tokens(entry.content))
                if entry.usage.prompt:
                    self.tokens = self._counted = entry.usage.prompt + entry.usage.output
            case ToolResult():
                self._count(
                    f"{entry.tool} output", tokens_in(entry.text) + estimate_tokens([*entry.images])
                )
            case Command():
                self.commands.append(entry)
            case Recalled():
                self.recalled = entry
                self.history.add(Prompt([text_block(entry.text)]))
                self._count("memory", tokens_in(entry.text))
            case Moved():
                self.cwd = entry.cwd
                self.history.add(Prompt([text_block(f"({entry.text})")]))
            case Restored():
                self.history.add(Prompt([text_block(f"({entry.for_model})")]))
            case Dropped():
                self.history.forget(entry.what)
            case Compacted():
                self._restart()
                if self.recalled:
                    self.note(self.recalled)
                self.history.add(Prompt(entry.content))
                self._count("summary", estimate_tokens(entry.content[:1]))
                self._count("your messages", estimate_tokens(entry.content[1:]))

    @property
    def most_tokens(self) -> int:
        """A generous bound on the next prompt: dense text has three times the usual tokens."""
        return self._counted + 3 * (self.tokens - self._counted)

    def breakdown(self) -> list[tuple[str, int]]:
        """What fills the window, largest first: estimates, scaled to the server's own count."""
        scale = self.tokens / self._parts.total()
        return [(part, round(size * scale)) for part, size in self._parts.most_common() if size]

    def _restart(self) -> None:
        self.history = History()
        self.news = []
        self.cwd = self.opening.cwd
        self.replies: int = 0
        self.tokens = 0  # as the server last counted, plus an estimate of what has come since
        self._counted = 0
        self._parts: Counter[str] = Counter()
        self._count("system prompt", tokens_in(self.opening.system))
        self._count("tool definitions", tokens_in(str(self.opening.tools)))

    def _count(self, part: str, tokens: int) -> None:
        self._parts[part] += tokens
        self.tokens += tokens


def _unsent(entries: list[Entry]) -> list[Command]:
    latest = takewhile(lambda entry: not isinstance(entry, Prompt), reversed(entries))
    return [entry for entry in latest if isinstance(entry, Command)][::-1]


def tokens_in(text: str) -> int:
    return int(len(text) / _CHARS_PER_TOKEN) + 1


def estimate_tokens(content: list[Block]) -> int:
    return sum(
        _IMAGE_TOKENS
        if block["type"] == "image"
        else tokens_in(str(block.get("text") or block.get("thinking") or block.get("input")))
        for block in content
    )
