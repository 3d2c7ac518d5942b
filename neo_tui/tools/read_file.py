"""The `read_file` tool: a bounded page of numbered lines, or an image."""

import struct
from base64 import b64encode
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
from neo_tui.tools.read_tracker import ReadRange, ReadTracker, fingerprint, page_key
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace

PAGE_LINES = 2_000
PAGE_CHARACTERS = 60_000
LINE_CHARACTERS = 2_000

_NOT_UTF8 = "[This file is not UTF-8. Each \ufffd stands for bytes that cannot be shown.]"


IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_IMAGE_BYTES = 3_750_000  # the API's 5 MB, before base64 adds a third
MAX_SIDE = 8_000

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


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
        return ReadAction(self.workspace.resolve_to_read(args.path))

    async def run(self, args: ReadFileArguments, permit: Permit) -> Output:
        path = permit.check_path(self.workspace.resolve_to_read(args.path))
        stored = stored_path(self.workspace.project, path)
        page = await self.workspace.call(read_for_model, stored, args.offset, args.limit)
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
    text, summary, lines = _format_page(content.removeprefix(BOM_UTF8), offset, limit, clipped)
    return ReadFilePage(text, summary, fingerprint(content), lines=lines)


def _format_page(
    content: bytes, offset: int, limit: int | None, clipped: bool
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
    rows, room, lines = [], PAGE_CHARACTERS, content.split(b"\n", stop)[offset - 1 : stop]
    masked = mask_key_lines(content)
    for number, line in enumerate(lines, offset):
        rows.append(f"{number}\t{format_line(masked.get(number, line), LINE_CHARACTERS)}")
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
    read = range(0) if any(offset <= each <= last for each in masked) else range(offset, last + 1)
    return "\n".join(rows), extent if whole else f"lines {offset}–{last}", read


def format_line(line: bytes, limit: int) -> str:
    text = line.removesuffix(b"\r").decode(errors="replace")
    if len(text) <= limit:
        return text
    return f"{mask_at_cuts(text[:limit], after=text[limit:])} [line cut]"


class ImageInfo(Struct, frozen=True):
    format: str
    width: int
    height: int


def image_block(path: Path, content: bytes) -> tuple[ImageInfo, ContentBlock]:
    """Turn an image into a content block, unless the API would refuse it.

    A refused image would stay in the history and fail every later request.
    """
    remedy = "Make a smaller copy and read that."
    if len(content) > MAX_IMAGE_BYTES:
        raise ToolError(f"{path} is over the {MAX_IMAGE_BYTES / 1e6} MB limit on images. {remedy}")
    try:
        picture = _identify_image(content)
    except struct.error:
        picture = None
    if not picture or not picture.width or not picture.height:
        raise ToolError(f"{path} is not a whole PNG, JPEG, GIF or WebP image, despite its name.")
    if max(picture.width, picture.height) > MAX_SIDE:
        size = f"{picture.width}×{picture.height}"
        raise ToolError(f"{path} is {size}; a side can be {MAX_SIDE} pixels at most. {remedy}")
    source = {"media_type": f"image/{picture.format}", "data": b64encode(content).decode()}
    return picture, {"type": "image", "source": {"type": "base64", **source}}


def _identify_image(content: bytes) -> ImageInfo | None:
    """Return the format and size, or None if unknown or cut short, as a download may be."""
    if content.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in content:
        return ImageInfo("png", *struct.unpack_from(">II", content, 16))
    if content.startswith((b"GIF87a", b"GIF89a")) and content.endswith(b";"):
        return ImageInfo("gif", *struct.unpack_from("<HH", content, 6))
    if content.startswith(b"\xff\xd8"):
        return _parse_jpeg(content)
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return _parse_webp(content)
    return None


def _parse_jpeg(content: bytes) -> ImageInfo | None:
    at = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", content, at)
        if lead != 0xFF:
            return None
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", content, at + 5)
            return ImageInfo("jpeg", width, height) if b"\xff\xd9" in content[at:] else None
        at += 1 if marker == 0xFF else 2 + length


def _parse_webp(content: bytes) -> ImageInfo | None:
    length, kind = struct.unpack_from("<4xI4x4s", content)
    if len(content) < length + 8:
        return None
    match kind:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", content, 26)
            return ImageInfo("webp", width & 0x3FFF, height & 0x3FFF)
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", content, 21)
            return ImageInfo("webp", (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
        case b"VP8X":
            sides = struct.unpack_from("3s3s", content, 24)
            return ImageInfo("webp", *(int.from_bytes(side, "little") + 1 for side in sides))
    return None
