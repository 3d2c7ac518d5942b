"""Replace the secrets in a tool's output with masks, before it is sent or stored."""

import os
import re
import time
from binascii import a2b_base64, crc32
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from neo_tui.config.credentials import key_files
from neo_tui.config.paths import Place
from neo_tui.safety.secret_files import is_secret_name
from neo_tui.safety.secret_values import (
    URL_LOGIN,
    Span,
    find_tokens,
    is_distinctive,
    is_secret_variable,
    is_stand_in,
)

MAX_FILE_CHARACTERS = 1_000_000
# File times are coarse, so a file this fresh can change again and keep its time.
SETTLING_SECONDS = 0.1

_MASK = re.compile(r"\[masked:([\w.-]+)#[0-9a-f]{4}\]")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*+(?:export[ \t]++)?([\w.-]++)[ \t]*+=[ \t]*+"""
    r"""(?:"((?:\\.|[^"\\])*+)"|'([^']*+)'|((?:\S|[ \t]++(?!#))*+))""",
    re.MULTILINE,
)
_AUTHORIZATION = (
    r"""["'\]]{0,2} ?[:=,] ?b?["'`]?"""
    r"(?:(?P<scheme>(?i:bearer|basic|token|bot|apikey)) |(?=[A-Za-z\d-]{32}))"
    r"(?P<credential>[\w.~+/-]{12,}=*)"
)
# An AWS secret key has no shape of its own: only its name gives it away.
_AWS_NAMES = ("secret_access_key", "SECRET_ACCESS_KEY", "ecretAccessKey")
_AWS_SECRET = r"""["']? ?[:=] ?["']?([A-Za-z\d+/]{40})(?![\w+/])"""
_KEY_BOUNDARY = r"\n|\\{1,2}[nr]|-----(BEGIN|END) [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----|\Z"
# A line of a key, inside what read_file, grep, a diff or a string literal puts around it.
_KEY_LINE = r"""(?:\ *+\d++\t | (?:[^\s:]*+:)?\d++: | [^\s:]{1,200}?-\d++-)?
    [-+\s\#>]*+ (?:b?["'`])?
    (?: (?:Proc-Type|DEK-Info|Version|Comment):.*+
      | (?P<body>(?:[A-Za-z\d+/]{40,}+\ (?=[A-Za-z\d+/]))*+ [A-Za-z\d+/=]*+) )
    (?:[\s"'`,;+\\] | \[line\ cut\])*+"""


class Masker:
    """Masks the values that it knows to be secret, and whatever has the shape of a secret."""

    def __init__(self, place: Place) -> None:
        self._env_files = _EnvFiles(place.folders)
        self._labels: dict[str, str] = {}  # by value
        self._logins: set[str] = set()  # whose passwords are too plain to mask outside their URL
        for file in key_files():
            self.learn(_read(file))
        self._learn_variables(os.environ.items())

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
        yield from _find_authorizations(text)
        yield from _find_aws_secrets(text)
        yield from _find_private_keys(text)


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


@cache
def _rare_pattern(pattern: str) -> re.Pattern[str]:
    """Most sessions never need it, so it is compiled on first use."""
    return re.compile(pattern, re.ASCII)


def _find_named(text: str, names: Iterable[str], rest: str) -> Iterator[re.Match[str]]:
    for name in names:
        if name in text:
            yield from _rare_pattern(name + rest).finditer(text)


def _find_aws_secrets(text: str) -> Iterator[Span]:
    for match in _find_named(text, _AWS_NAMES, _AWS_SECRET):
        if is_distinctive(match[1]):
            yield Span(*match.span(1), "AWS_SECRET")


def _find_authorizations(text: str) -> Iterator[Span]:
    for header in _find_named(text, ("uthorization", "UTHORIZATION"), _AUTHORIZATION):
        if _is_credential(header["scheme"] or "", header["credential"]):
            yield Span(*header.span("credential"), "AUTHORIZATION")


def _is_credential(scheme: str, value: str) -> bool:
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return is_distinctive(a2b_base64(value).decode().partition(":")[2])
    # Names in code have a number at most, as in `oauth2_token`.
    return len(re.findall(r"\d+", value)) > 1 and is_distinctive(value)


def _find_private_keys(text: str) -> Iterator[Span]:
    """The base64 lines that follow a key's first line or lead up to its last."""
    if "PRIVATE KEY" not in text:
        return
    key_line = _rare_pattern("(?x)" + _KEY_LINE)
    lines: list[Span] = []
    start, opened = 0, False
    for boundary in _rare_pattern(_KEY_BOUNDARY).finditer(text):
        line = key_line.fullmatch(text, start, boundary.start())
        if line and line["body"]:
            lines.append(Span(*line.span("body"), "PRIVATE_KEY"))
        if not line or boundary[1] or not boundary[0]:
            closed = line and boundary[1] == "END"
            if (opened or closed) and any(_is_key_data(text[a:b]) for a, b, _ in lines):
                yield from lines
            lines, opened = [], boundary[1] == "BEGIN"
        start = boundary.end()


def _is_key_data(line: str) -> bool:
    return len(line) >= 40 and len(set(line)) > 16


class _EnvFiles:
    """The `.env` files of some folders. Asking costs one `stat` for each folder and file."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._seen: dict[Path, float] | None = None

    def changed_variables(self) -> Iterator[tuple[str, str]]:
        seen = self._seen
        if seen and all(_changed_at(path) == when for path, when in seen.items()):
            return
        now = time.time()
        seen = {folder: _changed_at(folder) for folder in self._folders}
        for path in self._list():
            seen[path] = _changed_at(path)
            for name, *quotings in _ASSIGNMENT.findall(_read(path)):
                yield name, "".join(quotings).strip()
        settled = all(abs(now - when) > SETTLING_SECONDS for when in seen.values())
        self._seen = seen if settled else None

    def _list(self) -> Iterator[Path]:
        for folder in self._folders:
            with suppress(OSError):
                for path in folder.iterdir():
                    if ".env" in path.name and is_secret_name(path.name):
                        yield path


def _changed_at(path: Path) -> float:
    try:
        return path.stat().st_ctime
    except OSError:
        return 0


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # `.env` can be a virtual environment, or a password manager's pipe
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(MAX_FILE_CHARACTERS)
    return ""
