"""The conversation on screen: turns a session's events and entries into blocks."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from time import monotonic

from textual.message import Message

from neo_tui.agent.events import CallStarted, Retrying, TextDelta, ThinkingDelta
from neo_tui.agent.messages import Prompt, Reply, ToolCall, ToolResult, joined
from neo_tui.chat.events import ChatEvent, Info
from neo_tui.config.wording import counted
from neo_tui.session.entries import (
    Command,
    Compacted,
    Entry,
    Moved,
    Notice,
    Recalled,
    Receipt,
    Report,
    Restored,
    Rewound,
    Told,
)
from neo_tui.session.events import Alert, Progress, Recorded
from neo_tui.session.titles import SHOWN_ELSEWHERE
from neo_tui.session.web_searches import search_at, searches_of
from neo_tui.tui.block_view import BlockView
from neo_tui.tui.blocks.item import Item
from neo_tui.tui.blocks.messages import News, Ran, Said, Thought, Typed
from neo_tui.tui.blocks.outcomes import Compaction, FindingList, ReceiptLine, Remark
from neo_tui.tui.blocks.question import QuestionBox
from neo_tui.tui.blocks.tool_row import ToolRow
from neo_tui.tui.render.palette import Palette

MENTIONS_FROM = 60  # blocks
# As the model and compilers write it, or as a Python traceback does. `12:30` is a time.
_MENTION = re.compile(
    r'(?<![\w./~:@+-])(?P<path>(?!\d[\d.]*:)[\w./~@+-]++)(?::|", line )(?P<line>\d{1,9})'
)


class Transcript(BlockView):
    DEFAULT_CSS = "Transcript { padding: 0 2; }"

    @dataclass
    class Mention(Message):
        """A `path:line` was clicked."""

        path: str
        line: int

    def __init__(
        self, palette: Palette, cwd: Path, more: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(palette)
        self._more = more
        self.reset(cwd, [])

    def reset(self, cwd: Path, tail: list[Recorded]) -> None:
        self.oldest = 0  # the position of the first entry that is loaded
        self._cwd = cwd
        self._streaming: list[Said | Thought] = []
        self._unanswered: dict[str, ToolRow] = {}
        self._early_results: list[Recorded] = []  # whose calls are on a page not yet loaded
        self._items_at: dict[int, list[Item]] = {}
        self.highlight = None
        self.replace_all([])
        self.load_earlier(tail)

    def load_earlier(self, page: list[Recorded]) -> None:
        if not page:
            return
        self.oldest = page[0].position
        later, self._unanswered = self._unanswered, {}
        entries, self._early_results = page + self._early_results, []
        items = [item for each in entries for item in self._absorb(each)]
        self._unanswered |= later
        for before, item in pairwise([*items, *self.blocks[:1]]):
            if isinstance(before, ToolRow) and isinstance(item, ToolRow):
                item.joins_previous = True
        if self.blocks:
            self.changed(self.blocks[0])
        self.prepend(items)

    def hear(self, event: ChatEvent) -> None:
        match event:
            case TextDelta(text):
                self._stream(Said, text)
            case ThinkingDelta(text):
                self._stream(Thought, text)
            case Retrying():
                self._drop_streamed()
            case CallStarted(call) if row := self._unanswered.get(call.id):
                row.started = monotonic()
                self.changed(row)
            case Progress(call_id, text) if row := self._unanswered.get(call_id):
                row.progress = text
                self.changed(row)
            case Recorded(position, entry):
                for item in self._absorb(event):
                    self.add(item)
                if isinstance(entry, Receipt) and self.following:
                    self.follow()  # The end does not wait for the next frame.
                if isinstance(entry, ToolResult):
                    for item in self._items_at.get(position, []):
                        self.changed(item)
            case Alert(text):
                self.add(Remark(text, warning=True))
            case Info(text):
                self.add(Said(text))

    def add(self, item: Item) -> None:
        last = self.blocks[-1] if self.blocks else None
        if isinstance(last, QuestionBox):  # It stays last, where whoever answers it can see it.
            self.remove(last)
            self.add(item)
            return self.append(last)
        item.joins_previous = isinstance(item, ToolRow) and isinstance(last, ToolRow)
        self.append(item)

    def discard(self, item: Item) -> None:
        with suppress(KeyError):  # Another session has taken the screen since.
            self.remove(item)

    def mentions(self) -> list[tuple[str, int]]:
        """Each `path:line` in the latest blocks, newest first."""
        blocks = reversed(self.blocks[-MENTIONS_FROM:])
        texts = (line.text for block in blocks for line in block.lines(1_000, self.palette)[:200])
        found = (each for text in texts for each in _MENTION.finditer(text))
        return list(dict.fromkeys((each["path"], int(each["line"])) for each in found))

    def tick(self) -> None:
        for row in self._unanswered.values():
            if row.started:
                self.changed(row)

    def toggle_folds(self) -> None:
        """Unfold what is in view, or fold it again."""
        items = [block for block in self.visible_blocks() if isinstance(block, Item)]
        unfold = not any(item.unfolded for item in items)
        for item in items:
            item.unfolded = unfold
            self.changed(item)

    def reveal(self, position: int, pattern: re.Pattern[str]) -> None:
        """Scroll to the first match in the entry at this position, which must be loaded."""
        self.highlight = pattern
        items = self._items_at.get(position, [])
        for item in items:
            folded, item.unfolded = item.unfolded, True
            lines = item.lines(self.size.width, self.palette)
            found = (row for row, line in enumerate(lines) if pattern.search(line.text))
            if (row := next(found, None)) is not None:
                self.changed(item)
                return self.show(item, row, above=min(3, self.size.height // 4))
            item.unfolded = folded
        if items:
            self.show(items[0])

    def on_block_view_near_start(self) -> None:
        self._more()

    def on_block_view_clicked(self, event: BlockView.Clicked) -> None:
        mentions = _MENTION.finditer(event.line.text)
        if isinstance(event.block, QuestionBox):
            if (option := event.block.option_clicked(event.row)) is not None:
                event.block.settle(option)
        elif found := next((m for m in mentions if m.start() <= event.index < m.end()), None):
            self.post_message(self.Mention(found["path"], int(found["line"])))
        elif isinstance(event.block, Item):
            event.block.unfolded = not event.block.unfolded
            self.changed(event.block)

    def _stream(self, kind: type[Said | Thought], text: str) -> None:
        if not (self._streaming and isinstance(self._streaming[-1], kind)):
            self._streaming.append(kind())
            self.add(self._streaming[-1])
        self._streaming[-1].append(text)
        self.changed(self._streaming[-1])

    def _drop_streamed(self) -> None:
        for item in self._streaming:
            self.remove(item)
        self._streaming = []

    def _absorb(self, recorded: Recorded) -> list[Item]:
        """The new blocks that an entry brings."""
        entry, shown = recorded.entry, list[Item]()
        if isinstance(entry, ToolResult):
            if (row := self._unanswered.pop(entry.call_id, None)) is None:
                self._early_results.append(recorded)
                return []
            row.result = entry
            self._items_at[recorded.position] = [row]
            return [row] if entry.tool in SHOWN_ELSEWHERE and entry.failed else []
        if isinstance(entry, Reply) and searches_of(entry):  # Their rows go amid its text.
            self._drop_streamed()
        if isinstance(entry, Reply | Receipt):  # What was streamed stays, so the view does too.
            shown, self._streaming = list(self._streaming), []
        items = [
            item
            for item in self._items_of(entry)
            if not (shown and isinstance(item, Said | Thought))
        ]
        self._items_at[recorded.position] = shown + items
        return items

    def _items_of(self, entry: Entry) -> Iterator[Item]:
        match entry:
            case Prompt(typed=typed) if typed:
                yield Typed(typed)
            case Reply():
                yield from self._items_of_reply(entry)
            case Command():
                yield Ran(entry)
            case Report():
                yield FindingList(entry)
            case Receipt():
                yield ReceiptLine(entry)
            case Notice() | Moved() | Restored() | Rewound():
                yield Remark(entry.text)
            case Recalled():
                yield Remark(f"Recalled {counted(len(entry.versions), 'note')} from memory.")
            case Told():
                yield News(entry.text)
            case Compacted():
                yield Compaction(entry)

    def _items_of_reply(self, reply: Reply) -> Iterator[Item]:
        for block in joined(reply.content):
            match block:
                case {"type": "text", "text": text} if text.strip():
                    yield Said(text)
                case {"type": "thinking", "thinking": text} if text.strip():
                    yield Thought(text)
                case {"type": "tool_use", "id": id, "name": name, "input": arguments}:
                    row = self._unanswered[id] = ToolRow(ToolCall(id, name, arguments), self._cwd)
                    if name not in SHOWN_ELSEWHERE:
                        yield row
                case _ if search := search_at(block, reply):
                    row = ToolRow(search[0], self._cwd)
                    row.result = search[1]
                    yield row
