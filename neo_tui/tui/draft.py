"""What the composer remembers: earlier messages, and pastes too long to show."""

import re

from neo_tui.config.credentials import looks_like_key
from neo_tui.config.printable import printable
from neo_tui.config.wording import counted

MOST_LINES, MOST_CHARACTERS = 20, 2_000
_TOKEN = re.compile(r"\[(?:paste|key) \d+(?:: [\d,]+ lines?)?\]")


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def fold(self, text: str) -> str:
        """The text itself, or a token that stands for it."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines, number = text.rstrip("\n").count("\n") + 1, len(self._texts) + 1
        if looks_like_key(text):
            token = f"[key {number}]"
        elif lines > MOST_LINES or len(text) > MOST_CHARACTERS or printable(text) != text:
            token = f"[paste {number}: {counted(lines, 'line')}]"
        else:
            return text
        self._texts[token] = text
        return token

    def unfold(self, draft: str) -> str:
        return _TOKEN.sub(lambda found: self._texts.get(found[0], found[0]), draft)


class Recall:
    """Walks through earlier messages. Edits on the way are kept, and so is the draft."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._edits: dict[int, str] = {}
        self._back = 0

    def load(self, older: list[str]) -> None:
        self._texts = [text for text in older if text not in self._texts] + self._texts

    def add(self, text: str) -> None:
        draft = self._edits.get(0) if self._back else None
        self._edits, self._back = {}, 0
        for each in (draft, text):
            if each and not looks_like_key(each):
                self._texts = [*(other for other in self._texts if other != each), each]

    def step(self, by: int, current: str) -> str | None:
        if not 0 <= self._back + by <= len(self._texts):
            return None
        self._edits[self._back] = current
        self._back += by
        return self._edits[self._back] if self._back in self._edits else self._texts[-self._back]
