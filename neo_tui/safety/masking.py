"""Replace the secrets in a tool's output with masks, before it is sent or stored."""

import os
import re
from binascii import crc32
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

from neo_tui.config.credentials import key_files
from neo_tui.config.paths import Place
from neo_tui.safety.env_files import EnvFiles, read_start
from neo_tui.safety.secret_contexts import find_by_surroundings
from neo_tui.safety.secret_values import (
    URL_LOGIN,
    Span,
    find_tokens,
    is_distinctive,
    is_secret_variable,
    is_stand_in,
)

_MASK = re.compile(r"\[masked:([\w.-]+)#[0-9a-f]{4}\]")


class Masker:
    """Masks the values that it knows to be secret, and whatever has the shape of a secret."""

    def __init__(self, place: Place, variables: Mapping[str, str] = os.environ) -> None:
        """`variables` are those of the machine on which commands run."""
        self._env_files = EnvFiles(place.folders)
        self._labels: dict[str, str] = {}  # by value
        self._logins: set[str] = set()  # whose passwords are too plain to mask outside their URL
        for file in key_files():
            self.learn(read_start(file))
        self._learn_variables(dict.fromkeys([*os.environ.items(), *variables.items()]))

    def learn(self, value: str, label: str = "API_KEY") -> None:
        for line in map(str.strip, value.splitlines()):
            if is_distinctive(line) and not line.startswith("-----"):
                self._labels.setdefault(line, re.sub(r"[^\w.-]", "_", label))

    def mask(self, text: str) -> str:
        self._learn_variables(self._env_files.changed_variables())
        # A mask ends a word, which can reveal a token that was joined to the secret before it.
        while (masked := _cover(text, self._find(text))) != text:
            text = masked
        return text

    def holds_mask(self, text: str) -> bool:
        return any(_find_masks(text))

    def _learn_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        for name, value in variables:
            if is_secret_variable(name, value):
                self.learn(value, name)
            for login in URL_LOGIN.finditer(value):
                password = login["password"]
                if password != login["user"] and not is_stand_in(password):
                    self._logins.add(login[0])
                    self.learn(password, "URL_PASSWORD")
                    self.learn(unquote(password), "URL_PASSWORD")

    def _find(self, text: str) -> Iterator[Span]:
        for value, label in self._labels.copy().items():  # another thread may be learning
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield Span(start, end, label)
        yield from find_tokens(text)
        for login in URL_LOGIN.finditer(text):
            if login[0] in self._logins or is_distinctive(unquote(login["password"])):
                yield Span(*login.span("password"), "URL_PASSWORD")
        yield from find_by_surroundings(text)


def _mask_for(label: str) -> str:
    """The check digits tell a real mask, from any process, from a text that speaks of masks."""
    return f"[masked:{label}#{crc32(label.encode()) & 0xFFFF:04x}]"


def _find_masks(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _MASK.finditer(text) if match[0] == _mask_for(match[1]))


def _cover(text: str, found: Iterable[Span]) -> str:
    """Spans that overlap share the first one's mask. Masks that are there already stay."""
    masks = [(*match.span(), match[0]) for match in _find_masks(text)]
    masks += [(start, end, _mask_for(label)) for start, end, label in found]
    pieces, covered = [], 0
    for start, end, mask in sorted(masks, key=lambda mask: (mask[0], -mask[1])):
        if start >= covered:
            pieces += [text[covered:start], mask]
        covered = max(covered, end)
    return "".join([*pieces, text[covered:]])
