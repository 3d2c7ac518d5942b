"""Find the secrets that only their surroundings give away: a header, a flag, a key's armour."""

import re
from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from neo_tui.safety.secret_values import Span, is_distinctive

_AUTHORIZATION = (
    r"""["'\]]{0,2} ?[:=,] ?b?["'`]?"""
    r"(?:(?P<scheme>(?i:bearer|basic|token|bot|apikey)) |(?=[A-Za-z\d-]{32}))"
    r"(?P<credential>[\w.~+/-]{12,}=*)"
)
_COMMAND_LOGIN = r"""\b[^\n|;]{0,300}? (?:-u|--user)[ =]?["']?[\w.@-]*:([^\s"']+)"""
_KEY_BOUNDARY = r"\n|\\{1,2}[nr]|-----(BEGIN|END) [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----|\Z"
# A line of a key, inside what read_file, grep, a diff or a string literal puts around it.
_KEY_LINE = r"""(?:\ *+\d++\t | (?:[^\s:]*+:)?\d++: | [^\s:]{1,200}?-\d++-)?
    [-+\s\#>]*+ (?:b?["'`])?
    (?: (?:Proc-Type|DEK-Info|Version|Comment):.*+
      | (?P<body>(?:[A-Za-z\d+/]{40,}+\ (?=[A-Za-z\d+/]))*+ [A-Za-z\d+/=]*+) )
    (?:[\s"'`,;+\\] | \[line\ cut\])*+"""


def find_by_surroundings(text: str) -> Iterator[Span]:
    yield from _find_authorizations(text)
    yield from _find_command_logins(text)
    yield from _find_private_keys(text)


@cache
def _rare_pattern(pattern: str) -> re.Pattern[str]:
    """Most sessions never need it, so it is compiled on first use."""
    return re.compile(pattern, re.ASCII)


def _find_named(text: str, names: Iterable[str], rest: str) -> Iterator[re.Match[str]]:
    for name in names:
        if name in text:
            yield from _rare_pattern(name + rest).finditer(text)


def _find_command_logins(text: str) -> Iterator[Span]:
    for match in _find_named(text, ("curl",), _COMMAND_LOGIN):
        if is_distinctive(match[1]):
            yield Span(*match.span(1), "PASSWORD")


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
