"""Recognise commands and repair pastes in terminal input, for the full screen and line mode."""

import os
import time

from neo_tui.chat.router import is_command_or_key, parse_slash_command

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
PASTE_TIMEOUT_SECONDS = 1.0
MAX_KEY_LENGTH = 12  # characters, as an escape sequence


def is_command(typed: str) -> bool:
    """Whether a line typed at a question is a command, and so no answer. A path is not one."""
    if is_command_or_key(typed):
        return True
    return parse_slash_command(typed) is not None and not os.path.lexists(typed.split()[0])


class PasteRepairer:
    """Ends a bracketed paste whose end marker was lost, since it would swallow every later key."""

    def __init__(self) -> None:
        self._tail = ""  # A marker may be split between two reads.
        self._in_paste = False
        self._read_at = 0.0

    def repair(self, data: str) -> str:
        """Return what was read, after an end marker if it is a lone key that follows a silence."""
        now, seen = time.monotonic(), self._tail + data
        stalled = self._in_paste and now - self._read_at > PASTE_TIMEOUT_SECONDS
        if stalled and 0 < len(data) <= MAX_KEY_LENGTH and PASTE_END not in seen:
            seen = data = PASTE_END + data
        start, end = seen.rfind(PASTE_START), seen.rfind(PASTE_END)
        if start != end:
            self._in_paste = start > end
        self._tail, self._read_at = seen[1 - len(PASTE_END) :], now
        return data
