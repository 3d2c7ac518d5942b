"""Keep the head and the tail of a command's output in bounded memory, as plain text."""

import re

HEAD_BYTES = 10_000
TAIL_BYTES = 20_000  # the larger share, since test runners and compilers conclude at the end

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor movement
    r"|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links and other strings
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)


class Capture:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._dropped += excess

    def take(self) -> str:
        """What has arrived since the last call."""
        if self._dropped:
            self._kept[HEAD_BYTES:HEAD_BYTES] = f"\n[{self._dropped:,} bytes left out]\n".encode()
        text = _ESCAPES.sub("", self._kept.decode(errors="replace"))
        self._kept, self._dropped = bytearray(), 0
        return "\n".join(map(_last_drawn, text.split("\n"))).rstrip()


def _last_drawn(line: str) -> str:
    """A progress bar redraws its line after each carriage return."""
    return line.rstrip("\r").rpartition("\r")[2]


def bounded(text: str) -> str:
    """The head and the tail of a text, if it is longer than a command's output may be."""
    if (excess := len(text) - HEAD_BYTES - TAIL_BYTES) <= 0:
        return text
    return f"{text[:HEAD_BYTES]}\n[{excess:,} characters left out]\n{text[-TAIL_BYTES:]}"
