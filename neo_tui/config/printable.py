"""Make untrusted text safe to show on the screen and on stdout."""

import os
import re

# Only colour codes vanish. Any other sequence is spelt out, because one that swallowed its
# payload could hide part of a command from the user who is asked to allow it.
_UNPRINTABLE = re.compile(
    r"(?P<silent>\x1b\[(?:\d+(?:[;:]\d+)*)?[mK]|\r(?=\n)|\ufeff)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_NEEDS_QUOTING = re.compile(r'[\x00-\x1f\x7f"\\\udc80-\udcff]')
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


def printable(text: str) -> str:
    """Remove or replace the characters that a terminal would obey, except newlines and tabs."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_replacement, text)


def printable_path(path: str, odd: re.Pattern[str] = _NEEDS_QUOTING) -> str:
    """Return a path on one line and in valid UTF-8, quoted as git does if it has to be."""
    return f'"{odd.sub(_escape, path)}"' if odd.search(path) else path


def _escape(found: re.Match[str]) -> str:
    return "\\" + _ESCAPES.get(found[0], f"{os.fsencode(found[0])[0]:03o}")


def _replacement(found: re.Match[str]) -> str:
    if found["silent"]:
        return ""
    code = ord(found[0])
    return chr(ord("␀") + code) if code < ord(" ") else "\ufffd"
