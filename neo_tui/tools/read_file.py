"""The `read_file` tool: a bounded page of numbered lines, or an image."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from neo_tui.agent.messages import ContentBlock
from neo_tui.config.format import pluralize
from neo_tui.masking.masker import mask_at_cuts, mask_key_lines
from neo_tui.safety.actions import ReadAction
from neo_tui.safety.sandbox.overlays import stored_path
from neo_tui.tools.file_io import MAX_BYTES, MAX_SIZE, is_utf8, line_count, read_head, require_text
from neo_tui.tools.images import IMAGE_SUFFIXES, MAX_FILE_BYTES, image_block
from neo_tui.tools.read_tracker import ReadRange, ReadTracker, fingerprint, page_key
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace

PAGE_LINES = 2_000
PAGE_CHARACTERS = 60_000
GENERATED_PAGE_CHARACTERS = 3_000
LINE_CHARACTERS = 2_000

_NOT_UTF8 = "[This file is not UTF-8. Each \ufffd stands for bytes that cannot be shown.]"
_GENERATED_NAME = re.compile(
    r".+[.-]lock(\.json|\.yaml)?|npm-shrinkwrap\.json|go\.sum|.+\.min\.(js|css)|.+\.(js|css)\.map"
)
_GENERATED_HEADER = re.compile(rb"(?im)^\W{1,4}(@generated\b|.*\bgenerated\b.*\bdo not edit\b)")


class ReadFilePage(Struct, frozen=True):
    text: str
    summary: str
    fingerprint: bytes  # of the file, for `ReadTracker`
    images: tuple[ContentBlock, ...] = ()
    lines: range = range(0)


class ReadFileArguments(Arguments, frozen=True):
    path: str
    offset: Annotated[int, Meta(description="First line")] = 1
    limit: Annotated[int, Meta(ge=1)] | None = None


@dataclass(frozen=True)
class ReadFileTool(Tool[ReadFileArguments]):
    """Read a text file as numbered lines, 2000 at a time, or see an image. Any tool's path may be
    relative."""

    name = "read_file"
    arguments = ReadFileArguments

    workspace: Workspace
    seen: ReadTracker

    def only_reads(self, args: ReadFileArguments) -> bool:
        return True

    async def action(self, args: ReadFileArguments) -> ReadAction:
        return ReadAction(self.workspace.resolve_to_read(args.path))

    async def run(self, args: ReadFileArguments, permit: Permit) -> Output:
        path = permit.check_path(self.workspace.resolve_to_read(args.path))
        stored = stored_path(self.workspace.project, path)
        page = await self.workspace.call(read_for_model, stored, args.offset, args.limit)
        self.seen.record(path, page.fingerprint, ReadRange(page.lines, page_key(page.text)))
        return Output(page.text, page.summary, images=page.images)


def read_for_model(path: Path, offset: int = 1, limit: int | None = None) -> ReadFilePage:
    """Read a page of text or an image. Raises `ToolError` if it cannot be shown, or `OSError`."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        content, _ = read_head(path, MAX_FILE_BYTES + 1)
        summary, block = image_block(str(path), content)
        return ReadFilePage(f"A {summary}.", summary, fingerprint(content), (block,))
    content, size = read_head(path)
    require_text(path, content)
    offset, clipped = max(offset, 1), size > MAX_BYTES
    is_short = offset == 1 and not limit and _is_generated(path, content)
    text, summary, lines = _format_page(
        content.removeprefix(BOM_UTF8), offset, limit, clipped, is_short
    )
    return ReadFilePage(text, summary, fingerprint(content), lines=lines)


def _is_generated(path: Path, content: bytes) -> bool:
    return bool(_GENERATED_NAME.fullmatch(path.name) or _GENERATED_HEADER.search(content[:500]))


def _format_page(
    content: bytes, offset: int, limit: int | None, clipped: bool, is_short: bool
) -> tuple[str, str, range]:
    """Return the text, its summary, and the lines that count as read: none if it masks a key."""
    if not content:
        return "[The file is empty.]", "empty", range(0)
    total = line_count(content)
    extent = pluralize(total, "line")
    if clipped:
        extent += f" in its first {MAX_SIZE}; use bash for the rest"
    if offset > total:
        raise ToolError(f"There is no line {offset}: the file has {extent}.")
    stop = min(offset - 1 + min(limit or PAGE_LINES, PAGE_LINES), total)
    room = GENERATED_PAGE_CHARACTERS if is_short else PAGE_CHARACTERS
    rows, lines = [], content.split(b"\n", stop)[offset - 1 : stop]
    masked = mask_key_lines(content)
    for number, line in enumerate(lines, offset):
        text = format_line(masked.get(number, line), LINE_CHARACTERS)
        is_inner = offset < number < stop  # An empty line's number is plain from its neighbours.
        rows.append("" if is_inner and not text else f"{number}\t{text}")
        if (room := room - len(rows[-1])) <= 0:
            break
    shown, last = len(rows), offset - 1 + len(rows)
    if not is_utf8(b"\n".join(lines[:shown])):
        rows.append(_NOT_UTF8)
    if last < total and is_short:
        rows.append(f"[A generated file of {extent}. Use grep, or give offset or limit for more.]")
    elif last < total:
        rows.append(f"[Continue at offset {last + 1}. The file has {extent}.]")
    elif clipped:
        rows.append(f"[The file has {extent}.]")
    whole = shown == total and not clipped
    read = range(0) if any(offset <= each <= last for each in masked) else range(offset, last + 1)
    return "\n".join(rows), extent if whole else f"lines {offset}–{last}", read


def format_line(line: bytes, limit: int, column: int = 0) -> str:
    """Decode a line. Of a long one, keep `limit` characters: its start, or around byte `column`."""
    text = line.removesuffix(b"\r").decode(errors="replace")
    if len(text) <= limit:
        return text
    at = len(line[:column].decode(errors="ignore"))
    start = min(at - limit // 3, len(text) - limit) if at > limit * 2 // 3 else 0
    before, after = text[:start], text[start + limit :]
    kept = mask_at_cuts(text[start : start + limit], before, after)
    return f"{'[line cut] ' if before else ''}{kept}{' [line cut]' if after else ''}"
