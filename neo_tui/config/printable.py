"""Keep outside text as text, on the screen and on stdout."""

import re

# Only colour codes vanish. Any other sequence is spelt out, because one that swallowed its
# payload could hide part of a command from the person who is asked to allow it.
_UNPRINTABLE = re.compile(
    r"(?P<silent>\x1b\[(?:\d+(?:[;:]\d+)*)?[mK]|\r(?=\n)|\ufeff)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Outside text with nothing left that a terminal would obey. Newlines and tabs stay."""
    return text if text.isprintable() else _UNPRINTABLE.sub(_stand_in, text)


def _stand_in(found: re.Match[str]) -> str:
    if found["silent"]:
        return ""
    code = ord(found[0])
    return chr(ord("␀") + code) if code < ord(" ") else "\ufffd"
