"""Replace secrets with masks. Each place that stores or sends text calls this for itself."""

import json
import os
import re
import threading
from binascii import crc32
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from msgspec import Struct, structs

from neo_tui.config.credentials import key_files
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place, config_dir
from neo_tui.safety.env_files import EnvFiles, read_start
from neo_tui.safety.secret_assignments import (
    Source,
    find_assignments,
    find_unnamed_secrets,
    is_secret_value,
)
from neo_tui.safety.secret_contexts import find_by_surroundings
from neo_tui.safety.secret_values import (
    URL_LOGIN,
    Span,
    find_tokens,
    is_distinctive,
    is_secret_variable,
    is_stand_in,
)

T = TypeVar("T")

_MASK = re.compile(r"\[masked:([\w.-]+)#[0-9a-f]{4}\]")
_SHORTEST_SECRET = 4
_SHORTEST_PIECE = 8
# Where neo shortens a line, a command's output or a title. Each opens with fixed text, for speed.
_CUTS = tuple(map(re.compile, (r" \[line cut\]", r"\n\[[\d,]+ \w+ left out\]\n", "…")))


class _Known:
    """The secrets that this process has learned. What one masker learns, all of them mask."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}  # by value
        # These are too plain to mask except in their URL, or beside their name.
        self.logins: set[str] = set()
        self.pairs: set[tuple[str, str]] = set()
        self.workspaces: dict[Path, EnvFiles] = {}
        self.reading = threading.Lock()


@cache
def _known_under(home: Path) -> _Known:
    """A program that uses the API may switch between several of neo's homes."""
    return _Known()


class Masker:
    """Masks the values that it knows to be secret, and whatever has a secret's shape or name."""

    def __init__(self, place: Place | None, variables: Mapping[str, str] = os.environ) -> None:
        """It learns from the configuration files under `place`. `variables` are those of the
        machine on which commands run."""
        self._known = _known_under(config_dir())
        self._files: EnvFiles | None = None
        if place:
            self._files = self._known.workspaces.setdefault(place.root, EnvFiles(place.root))
            self._files.always_check(place.folders)
        for file in key_files():
            self.learn(read_start(file))
        for name, value in dict.fromkeys([*os.environ.items(), *variables.items()]):
            if is_secret_variable(name, value):
                self.learn(value, name)
            self._learn_logins(value)

    def learn(self, value: str, label: str = "API_KEY") -> None:
        for line in map(str.strip, value.splitlines()):
            if is_distinctive(line) and not line.startswith("-----"):
                for form in (line, json.dumps(line)[1:-1]):
                    self._known.labels.setdefault(form, _label(label))

    def mask(self, text: str) -> str:
        return self.mask_all(text)

    def mask_all(self, value: T, by_name: bool = True) -> T:
        """Mask each text within lists, tuples, dictionaries and structs.

        Without `by_name`, a value is not taken for a secret only because of the name beside it.
        """
        self._read_files()
        return cast(T, self._mask_within(value, by_name))

    def holds_mask(self, text: str) -> bool:
        return any(_find_masks(text))

    def holds_secret(self, value: object) -> bool:
        """Whether it holds a secret, or the mask of one."""
        return self.holds_mask(str(self.mask_all(value)))

    def refuse_secrets(self, value: object, what: str) -> None:
        """For what is saved to be run later, and so would not work with a mask in it."""
        if self.holds_secret(value):
            raise UsageError(
                f"{what} holds a secret, and would be saved. Put the secret in a variable, list "
                "that under `sandbox.env` in your settings, and refer to it as $NAME."
            )

    def _mask_within(self, value: Any, by_name: bool) -> Any:
        match value:
            case str() if len(value) >= _SHORTEST_SECRET:
                # A mask ends a word, which can reveal a token that was joined to the secret.
                while (masked := _cover(value, self._find(value, by_name))) != value:
                    value = masked
            case dict():
                return {name: self._mask_entry(name, each, by_name) for name, each in value.items()}
            case list() | tuple():
                items = [self._mask_within(each, by_name) for each in value]
                if items != list(value):
                    return getattr(value, "_make", type(value))(items)
            case Struct():
                fields = structs.asdict(value)
                new = {name: self._mask_within(each, by_name) for name, each in fields.items()}
                if new != fields:
                    return structs.replace(value, **new)
        return value

    def _mask_entry(self, name: object, value: object, by_name: bool) -> object:
        masked = self._mask_within(value, by_name)
        is_named = by_name and isinstance(masked, str) and not self.holds_mask(masked)
        if is_named and is_secret_value(str(name), masked):
            return _mask_for(_label(str(name)))
        return masked

    def _read_files(self) -> None:
        if self._files:
            with self._known.reading:
                for path, text in self._files.changed():
                    self._learn_file(path, text)

    def _learn_file(self, path: str, text: str) -> None:
        source = Source.of(path)
        for name, value, _, is_secret in find_assignments(text, source):
            if is_secret:
                self._known.pairs.add((name, value))
                # In other files, a plain value is often also the name of a user or a database.
                if not value.isdecimal() and (
                    source is Source.VAULT or is_secret_value(name, value)
                ):
                    self.learn(value, name)
        if source is Source.VAULT:
            self._learn_logins(text)
            for value in find_unnamed_secrets(path, text):
                self.learn(value, "SECRET")

    def _learn_logins(self, text: str) -> None:
        for login in URL_LOGIN.finditer(text):
            password = login["password"]
            if password != login["user"] and not is_stand_in(password):
                self._known.logins.add(login[0])
                self.learn(password, "URL_PASSWORD")
                self.learn(unquote(password), "URL_PASSWORD")

    def _find(self, text: str, by_name: bool) -> Iterator[Span]:
        known, cuts = self._known, [cut.span() for each in _CUTS for cut in each.finditer(text)]
        for value, label in known.labels.copy().items():  # another thread may be learning
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield Span(start, end, label)
            for cut in cuts:
                yield from (Span(*piece, label) for piece in _find_pieces(text, value, *cut))
        yield from find_tokens(text)
        for login in URL_LOGIN.finditer(text):
            if login[0] in known.logins or is_distinctive(unquote(login["password"])):
                yield Span(*login.span("password"), "URL_PASSWORD")
        yield from find_by_surroundings(text)
        if by_name:
            for name, value, start, is_secret in find_assignments(text):
                if (is_secret or (name, value) in known.pairs) and "[masked:" not in value:
                    yield Span(start, start + len(value), _label(name))


def masker_at(folder: str | None) -> Masker:
    """Return a masker that is kept, since making one takes longer than masking a row."""
    return _kept_masker(config_dir(), folder)


@cache
def _kept_masker(home: Path, folder: str | None) -> Masker:
    with suppress(UsageError):  # The folder may be gone.
        if folder:
            return Masker(Place.at(Path(folder)))
    return Masker(None)


def _find_pieces(text: str, value: str, before: int, after: int) -> Iterator[tuple[int, int]]:
    """Find a start of `value` that ends at `before`, and an end of it that starts at `after`."""
    start = text.find(value[:_SHORTEST_PIECE], max(before - len(value), 0), before)
    if start >= 0 and value.startswith(piece := text[start:before]) and is_distinctive(piece):
        yield start, before
    end = text.rfind(value[-_SHORTEST_PIECE:], after, after + len(value)) + _SHORTEST_PIECE
    if end - after >= _SHORTEST_PIECE and value.endswith(text[after:end]):
        yield after, end


def _label(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _mask_for(label: str) -> str:
    """The check digits tell a real mask, from any process, from a text that speaks of masks."""
    return f"[masked:{label}#{crc32(label.encode()) & 0xFFFF:04x}]"


def _find_masks(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _MASK.finditer(text) if match[0] == _mask_for(match[1]))


def _cover(text: str, found: Iterable[Span]) -> str:
    """Spans that overlap share the first one's mask. Masks that are there already stay."""
    masks = [(start, end, _mask_for(label)) for start, end, label in found]
    if not masks:
        return text
    masks = [(*match.span(), match[0]) for match in _find_masks(text)] + masks
    pieces, covered = [], 0
    for start, end, mask in sorted(masks, key=lambda mask: (mask[0], -mask[1])):
        if start >= covered:
            pieces += [text[covered:start], mask]
        covered = max(covered, end)
    return "".join([*pieces, text[covered:]])
