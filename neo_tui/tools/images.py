"""Turn an image file into a content block, unless the API would refuse it.

A refused image would stay in the history and fail every later request.
"""

import struct
from base64 import b64encode
from pathlib import Path

from msgspec import Struct

from neo_tui.agent.messages import ContentBlock
from neo_tui.tools.tool import ToolError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_IMAGE_BYTES = 3_750_000  # the API's 5 MB, before base64 adds a third
MAX_SIDE = 8_000

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class ImageInfo(Struct, frozen=True):
    format: str
    width: int
    height: int


def image_block(path: Path, content: bytes) -> tuple[ImageInfo, ContentBlock]:
    remedy = "Make a smaller copy and read that."
    if len(content) > MAX_IMAGE_BYTES:
        raise ToolError(f"{path} is over the {MAX_IMAGE_BYTES / 1e6} MB limit on images. {remedy}")
    try:
        picture = _identify(content)
    except struct.error:
        picture = None
    if not picture or not picture.width or not picture.height:
        raise ToolError(f"{path} is not a whole PNG, JPEG, GIF or WebP image, despite its name.")
    if max(picture.width, picture.height) > MAX_SIDE:
        size = f"{picture.width}×{picture.height}"
        raise ToolError(f"{path} is {size}; a side can be {MAX_SIDE} pixels at most. {remedy}")
    source = {"media_type": f"image/{picture.format}", "data": b64encode(content).decode()}
    return picture, {"type": "image", "source": {"type": "base64", **source}}


def _identify(content: bytes) -> ImageInfo | None:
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
