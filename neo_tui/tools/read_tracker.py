"""Track which lines of which files the model has in view, so that it overwrites no others.

A page of a file counts from the model's first reply to its exact text, and until the context is
rebuilt. That leaves out a page that was masked or shortened on its way, one that has not been
sent yet, and one that a compaction or a rewind has removed.
"""

import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from neo_tui.agent.messages import Message, Prompt, Reply, ToolResult


def fingerprint(content: bytes) -> bytes:
    return sha256(content).digest()


def page_key(text: str) -> bytes:
    """Identify the text of a page by its numbered lines, since notes may be added to it."""
    lines = re.findall(r"(?m)^\d+\t.*", text)
    return fingerprint("\n".join(lines).encode(errors="replace"))


class ReadRange(Struct, frozen=True):
    lines: range
    page: bytes | None = None  # Its `page_key`. None: the model wrote these lines.


class ReadRecord(Struct, frozen=True):
    """What the model was given of one version of a file."""

    fingerprint: bytes
    context: int  # the `ReadTracker.context` that it was given in
    excerpts: frozenset[ReadRange]


class ReadRecords(dict[Path, ReadRecord]):
    """The latest read of each file. On a cluster it stays on the node that has the files."""


class FileView(Struct, frozen=True):
    """How much of one version of a file the model has in view."""

    fingerprint: bytes
    first_unseen: int  # It has every line before this one.


@dataclass
class ReadTracker:
    delivered: set[bytes] | None = None  # Pages that the model replied to. None: all pages count.
    context: int = 0  # how often the context has been rebuilt
    _unanswered: list[bytes] = field(default_factory=list)
    _readings: ReadRecords = field(default_factory=ReadRecords)

    def record(self, path: Path, fingerprint: bytes, excerpt: ReadRange) -> None:
        """Add to what is known of this version of the file, and forget any other version."""
        excerpts, old = frozenset([excerpt]), self._readings.get(path)
        if old and (old.fingerprint, old.context) == (fingerprint, self.context):
            excerpts |= old.excerpts
        self._readings[path] = ReadRecord(fingerprint, self.context, excerpts)

    def view_of(self, path: Path) -> FileView | None:
        """Return how much of the file the model has in view, or None if it has never read it."""
        if (reading := self._readings.get(path)) is None:
            return None
        line = 1
        if reading.context == self.context:
            for excerpt in sorted(reading.excerpts, key=lambda each: each.lines.start):
                if excerpt.lines.start <= line and self._was_delivered(excerpt):
                    line = max(line, excerpt.lines.stop)
        return FileView(reading.fingerprint, line)

    def track_message(self, message: Message) -> None:
        """Take account of a message, exactly as it joined the conversation."""
        match message:
            case Prompt():
                self._unanswered += [page_key(block.get("text", "")) for block in message.content]
            case ToolResult(tool="read_file"):
                self._unanswered.append(page_key(message.text))
            case Reply() if self.delivered is not None:
                self.delivered.update(self._unanswered)
                self._unanswered.clear()

    def reset_context(self) -> None:
        """Mark every line as unseen. A change to a file since it was read is still detected."""
        self.context += 1
        self._unanswered.clear()
        if self.delivered:
            self.delivered.clear()

    def _was_delivered(self, excerpt: ReadRange) -> bool:
        return excerpt.page is None or self.delivered is None or excerpt.page in self.delivered
