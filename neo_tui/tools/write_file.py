"""The `write_file` tool: create a file, or replace one that the model has seen all of."""

import re
from difflib import SequenceMatcher

from neo_tui.tools.file_change import (
    BOM,
    FileChangeTool,
    OriginalFile,
    RewriteArguments,
    dominant_line_end,
    to_lf,
)
from neo_tui.tools.file_io import is_utf8, line_count
from neo_tui.tools.read_file import LINE_CHARACTERS
from neo_tui.tools.tool import ToolError


class WriteFileArguments(RewriteArguments, frozen=True):
    content: str


class WriteFileTool(FileChangeTool[WriteFileArguments]):
    """Create a file, with any missing folders, or replace one that you have read whole. To change
    part of a file, use edit_file."""

    name = "write_file"
    arguments = WriteFileArguments

    @staticmethod
    def new_text(args: WriteFileArguments, original: OriginalFile | None) -> str:
        if original is None:
            return args.content
        if original.text.removeprefix(BOM):
            _require_all_seen(args.path, original)
        text = BOM + args.content.removeprefix(BOM) if original.text[:1] == BOM else args.content
        if "\r" in original.text and "\n" not in original.text:  # Its lines end in a lone CR.
            return to_lf(text).replace("\n", "\r")
        return _preserve_line_ends(original.text, text) if "\r\n" in original.text else text


def _require_all_seen(name: str, original: OriginalFile) -> None:
    if not original.was_read:
        raise ToolError(f"{name} exists and you have not read it. Read it first.")
    content = original.text.encode(errors="surrogateescape")
    if not is_utf8(content):
        raise ToolError(
            f"{name} is not UTF-8, so replacing it would lose the bytes that you could not see. "
            "Change it with edit_file, which keeps them, or with bash."
        )
    for number, line in enumerate(to_lf(original.text.removeprefix(BOM)).split("\n"), 1):
        if len(line) > LINE_CHARACTERS:
            raise ToolError(
                f"Line {number} of {name} is too long for read_file to show, so replacing the "
                "file could lose the end of it. Change it with edit_file, or with bash."
            )
    if original.first_unseen <= (total := line_count(content)):
        raise ToolError(
            f"Replacing {name} would lose text that you do not have in view, from line "
            f"{original.first_unseen} of {total}. Use edit_file, or read on from offset "
            f"{original.first_unseen} and then write in a later reply. If the file holds a masked "
            "secret, only edit_file can change it."
        )


def _preserve_line_ends(old: str, new: str) -> str:
    """Give each unchanged line the ending that it had, and other lines the file's usual one."""
    usual, old_ends = dominant_line_end(old), re.findall("\r?\n", old)
    *lines, last = to_lf(new).split("\n")
    ends = [usual] * len(lines)
    if len(set(old_ends)) > 1:
        matcher = SequenceMatcher(None, to_lf(old).split("\n")[:-1], lines, autojunk=False)
        for old_start, start, size in matcher.get_matching_blocks():
            ends[start : start + size] = old_ends[old_start : old_start + size]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + last
