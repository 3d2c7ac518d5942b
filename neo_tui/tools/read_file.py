"""The `read_file` tool: a bounded page of numbered lines, or an image."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from neo_tui.agent.messages import ContentBlock
from neo_tui.config.format import pluralize
from neo_tui.masking.masker import mask_at_cuts
from neo_tui.safety.actions import ReadAction
from neo_tui.tools.file_io import MAX_BYTES, MAX_SIZE, is_utf8, line_count, read_head, require_text
from neo_tui.tools.images import IMAGE_SUFFIXES, image_block
from neo_tui.tools.read_tracker import ReadRange, ReadTracker, fingerprint, page_key
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace

PAGE_LINES = 2_000
PAGE_CHARACTERS = 60_000
LINE_CHARACTERS = 2_000

_NOT_UTF8 = "[This file is not UTF-8. Each \ufffd stands for bytes that cannot be shown.]"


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
    """Read a text file as numbered lines, up to 2000 at a time, or look at an image. Paths in all
    tools are absolute or relative to the working directory."""

    name = "read_file"
    arguments = ReadFileArguments

    workspace: Workspace
    seen: ReadTracker

    def only_reads(self, args: ReadFileArguments) -> bool:
        return True

    async def action(self, args: ReadFileArguments) -> ReadAction:
        return ReadAction(self.workspace.resolve(args.path))

    async def run(self, args: ReadFileArguments, permit: Permit) -> Output:
        path = permit.check_path(self.workspace.resolve(args.path))
        page = await self.workspace.call(read_for_model, path, args.offset, args.limit)
        self.seen.record(path, page.fingerprint, ReadRange(page.lines, page_key(page.text)))
        return Output(page.text, page.summary, images=page.images)


def read_for_model(path: Path, offset: int = 1, limit: int | None = None) -> ReadFilePage:
    """Read a page of text or an image. Raises `ToolError` if it cannot be shown, or `OSError`."""
    content, size = read_head(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        picture, block = image_block(path, content)
        summary = f"{picture.width}×{picture.height} image"
        return ReadFilePage(f"A {summary}.", summary, fingerprint(content), (block,))
    require_text(path, content)
    offset, clipped = max(offset, 1), size > MAX_BYTES
    text, summary, last = _format_page(content.removeprefix(BOM_UTF8), offset, limit, clipped)
    return ReadFilePage(text, summary, fingerprint(content), lines=range(offset, last + 1))


def _format_page(
    content: bytes, offset: int, limit: int | None, clipped: bool
) -> tuple[str, str, int]:
    """Return the text, its summary and the number of its last line."""
    if not content:
        return "[The file is empty.]", "empty", 0
    total = line_count(content)
    extent = pluralize(total, "line")
    if clipped:
        extent += f" in its first {MAX_SIZE}; use bash for the rest"
    if offset > total:
        raise ToolError(f"There is no line {offset}: the file has {extent}.")
    stop = min(offset - 1 + min(limit or PAGE_LINES, PAGE_LINES), total)
    rows, room, lines = [], PAGE_CHARACTERS, content.split(b"\n", stop)[offset - 1 : stop]
    for number, line in enumerate(lines, offset):
        rows.append(f"{number}\t{format_line(line, LINE_CHARACTERS)}")
        if (room := room - len(rows[-1])) <= 0:
            break
    shown, last = len(rows), offset - 1 + len(rows)
    if not is_utf8(b"\n".join(lines[:shown])):
        rows.append(_NOT_UTF8)
    if last < total:
        rows.append(f"[Continue at offset {last + 1}. The file has {extent}.]")
    elif clipped:
        rows.append(f"[The file has {extent}.]")
    whole = shown == total and not clipped
    return "\n".join(rows), extent if whole else f"lines {offset}–{last}", last


def format_line(line: bytes, limit: int) -> str:
    text = line.removesuffix(b"\r").decode(errors="replace")
    if len(text) <= limit:
        return text
    return f"{mask_at_cuts(text[:limit], after=text[limit:])} [line cut]"
