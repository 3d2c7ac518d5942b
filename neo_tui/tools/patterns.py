"""Match relative paths against a glob, the same way for `glob` and for `grep`."""

import re

from neo_tui.tools.tool import ToolError

_BETWEEN_STARS = r"\*[^*{},/\\[]+(?=\*)"
_TOKENS = re.compile(_BETWEEN_STARS + r"|\*\*/|\*\*|\[[^]/]+]|\\.|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


def compile_glob(glob: str) -> re.Pattern[str]:
    """As in `.gitignore`, a glob with no slash matches a file's name in any folder."""
    parts, depth = ["" if "/" in glob else _WILDCARDS["**/"]], 0
    for token in _TOKENS.findall(re.sub(r"(\*\*/)+", "**/", glob.removeprefix("./"))):
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif token.startswith("*"):
            # Its first match is as good as any, and trying all would take exponential time.
            fixed = re.escape(token[1:]).replace(r"\?", _WILDCARDS["?"])
            parts.append(f"(?>[^/]*?{fixed})")
        elif token == "{" or (depth and token in _BRACES):
            depth += (token == "{") - (token == "}")
            parts.append(_BRACES[token])
        elif token.startswith("[") and token.endswith("]"):
            # Web frameworks name folders `[id]`, so brackets also stand for themselves.
            members = re.escape(token[1:-1]).replace(r"\-", "-")
            members = re.sub(r"^(!|\\\^)(?=.)", "^/", members)
            parts.append(f"(?:[{members}]|{re.escape(token)})")
        else:
            parts.append(re.escape(token[-1]))
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error:
        raise ToolError(f"{glob} is not a valid glob. Check its braces and brackets.") from None
