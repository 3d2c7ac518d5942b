"""The `edit_file` tool: replace exact text, and leave every other byte as it was."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from neo_tui.tools.mismatch import explain_mismatch
from neo_tui.tools.rewrite import Original, Rewrite, RewriteArguments, usual_line_end, with_lf
from neo_tui.tools.tool import ToolError

LISTED_MATCHES = 10
# In Shift JIS, GBK and Big5, the second byte of a character can look like ASCII.
_HALF_READ = re.compile("[\udc80-\udcff][@-~]")


class EditFileArguments(RewriteArguments, frozen=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class EditFile(Rewrite[EditFileArguments]):
    """Replace old_string with new_string in a file. old_string must match exactly, indentation
    included and without read_file's line numbers, and only once unless replace_all is set."""

    name = "edit_file"
    arguments = EditFileArguments

    @staticmethod
    def rewritten(args: EditFileArguments, original: Original | None) -> str:
        if original is None:
            raise ToolError(f"{args.path} does not exist. To create it, use write_file.")
        text, old, new = with_lf(original.text), with_lf(args.old_string), with_lf(args.new_string)
        if not old:
            raise ToolError("old_string is empty. Name the text to replace, or use write_file.")
        if old == new:
            raise ToolError("old_string and new_string are the same, so nothing would change.")
        first = text.find(old)
        if first < 0:
            raise ToolError(f"old_string is not in {args.path}. {explain_mismatch(text, old)}")
        if text.find(old, first + 1) >= 0 and not (args.replace_all and original.was_read):
            remedy = "Include more of the text around it, or set replace_all."
            raise ToolError(
                f"old_string is in {args.path} more than once, at lines {_lines(text, old)}. "
                + ("Read the file before replacing them all." if args.replace_all else remedy)
            )
        return _replaced(original.text, list(_starts(text, old, len(old))), old, new)


def _starts(text: str, part: str, step: int) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + step)


def _lines(text: str, part: str) -> str:
    numbers: list[str] = []
    for start in _starts(text, part, 1):
        if len(numbers) == LISTED_MATCHES:
            return ", ".join(numbers) + " and more"
        numbers.append(str(text.count("\n", 0, start) + 1))
    return ", ".join(numbers)


def _shared_start(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)


def _replaced(text: str, starts: list[int], old: str, new: str) -> str:
    """`starts`, `old` and `new` take each line end to be LF; `text` has its real ones."""
    # What both strings begin and end with is only context, and keeps its own line ends.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    inserted = new[head : len(new) - tail]
    crlfs = [found.start() - before for before, found in enumerate(re.finditer("\r\n", text))]
    usual = usual_line_end(text)
    pieces, kept_from, newline = [], 0, 0
    for start in starts:
        begin, end = (at + bisect_left(crlfs, at) for at in (start + head, start + len(old) - tail))
        if begin and _HALF_READ.match(text, begin - 1):
            raise ToolError(
                "The change starts right after a byte that is not UTF-8, so it could split a "
                "character. Use bash to make it in the file's own encoding."
            )
        if 0 <= newline <= begin:
            newline = text.find("\n", begin)
        line_end = usual if newline < 0 else "\r\n" if text.endswith("\r", 0, newline) else "\n"
        pieces += [text[kept_from:begin], inserted.replace("\n", line_end)]
        kept_from = end
    return "".join([*pieces, text[kept_from:]])
