"""The `edit_file` tool, which replaces exact text or explains why the text was not found."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from neo_tui.masking.masker import mask_at_cuts
from neo_tui.tools.file_change import (
    FileChangeTool,
    OriginalFile,
    RewriteArguments,
    dominant_line_end,
    to_lf,
)
from neo_tui.tools.tool import ToolError

MAX_LISTED_MATCHES = 10
# In Shift JIS, GBK and Big5, the second byte of a character can look like ASCII.
_SPLIT_CHARACTER = re.compile("[\udc80-\udcff][@-~]")

QUOTED_CHARACTERS = 200


class EditFileArguments(RewriteArguments, frozen=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class EditFileTool(FileChangeTool[EditFileArguments]):
    """Replace old_string with new_string in a file. old_string must match exactly, indentation
    included and without read_file's line numbers, and only once unless replace_all is set."""

    name = "edit_file"
    arguments = EditFileArguments

    @staticmethod
    def new_text(args: EditFileArguments, original: OriginalFile | None) -> str:
        if original is None:
            raise ToolError(f"{args.path} does not exist. To create it, use write_file.")
        text, old, new = to_lf(original.text), to_lf(args.old_string), to_lf(args.new_string)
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
                f"old_string is in {args.path} more than once, "
                f"at lines {_format_match_lines(text, old)}. "
                + ("Read the file before replacing them all." if args.replace_all else remedy)
            )
        return _replace_at(original.text, list(_find_all(text, old, len(old))), old, new)


def _find_all(text: str, part: str, step: int) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + step)


def _format_match_lines(text: str, part: str) -> str:
    numbers: list[str] = []
    for start in _find_all(text, part, 1):
        if len(numbers) == MAX_LISTED_MATCHES:
            return ", ".join(numbers) + " and more"
        numbers.append(str(text.count("\n", 0, start) + 1))
    return ", ".join(numbers)


def _common_prefix_length(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)


def _replace_at(text: str, starts: list[int], old: str, new: str) -> str:
    """Replace `old` at `starts`. These and `new` assume LF line ends; `text` has its real ones."""
    # What both strings begin and end with is only context, and keeps its own line ends.
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    inserted = new[head : len(new) - tail]
    crlfs = [found.start() - before for before, found in enumerate(re.finditer("\r\n", text))]
    usual = dominant_line_end(text)
    pieces, kept_from, newline = [], 0, 0
    for start in starts:
        begin, end = (at + bisect_left(crlfs, at) for at in (start + head, start + len(old) - tail))
        if begin and _SPLIT_CHARACTER.match(text, begin - 1):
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


def explain_mismatch(text: str, wanted: str) -> str:
    if "\ufffd" in wanted:
        return "Each \ufffd stands for a byte that is not UTF-8. Match the text on one side of it."
    if "\n" in wanted and "\r" in text and "\n" not in text:
        return "The file's lines end in a lone CR. Match one line at a time, or write \\r."
    loose_text, loose_wanted = _strip_spaces(text), _strip_spaces(wanted)
    start = loose_text.find(loose_wanted.strip("\n")) if wanted.strip() else -1
    if start < 0:
        if re.match(r"\d+\t", wanted):
            return "Leave out the line numbers that read_file adds."
        return "Read the file and copy the text exactly."
    first = loose_text.count("\n", 0, start)
    blank_lines = len(loose_wanted) - len(loose_wanted.lstrip("\n"))
    sent = wanted.split("\n")[blank_lines:]
    for index, (theirs, ours) in enumerate(zip(text.split("\n")[first:], sent, strict=False)):
        # The wanted text may begin and end in the middle of a line.
        opening = "\n" if index + blank_lines > 0 else ""
        closing = "\n" if index < len(sent) - 1 else ""
        if f"{opening}{ours}{closing}" not in f"\n{theirs}\n":
            quoted = mask_at_cuts(theirs[:QUOTED_CHARACTERS], after=theirs[QUOTED_CHARACTERS:])
            return (
                f"Line {first + index + 1} differs in {_describe_difference(theirs, ours)}: "
                f"the file has {quoted!r}, and you sent {ours[:QUOTED_CHARACTERS]!r}."
            )
    return f"The text at line {first + 1} differs only in the whitespace or line ends around it."


def _strip_spaces(text: str) -> str:
    return re.sub(r"[^\S\n]+", "", text)


def _describe_difference(theirs: str, ours: str) -> str:
    if ("\t" in theirs) != ("\t" in ours):
        return "tabs against spaces"
    if theirs.rstrip() == ours.rstrip():
        return "trailing whitespace"
    return "indentation" if theirs.lstrip() == ours.lstrip() else "whitespace"
