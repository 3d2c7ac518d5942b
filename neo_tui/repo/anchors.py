"""Find a line again after the code around it has moved.

An anchor holds hashes, never source text, so it can be saved where a secret must not be.
"""

import zlib
from collections.abc import Sequence

_NEIGHBOURS = (-2, -1, 1, 2)


def make_anchor(lines: Sequence[str], number: int) -> str:
    """Return an anchor for a line, or "" if there is no such line."""
    if not 1 <= number <= len(lines):
        return ""
    index, text = number - 1, lines[number - 1].strip()
    copies = [at for at, line in enumerate(lines) if line.strip() == text]
    around = _neighbour_digests(lines, index)
    rival = max(
        (_count_matching_neighbours(lines, at, around) for at in copies if at != index), default=0
    )
    parts = (_digest(text), copies.index(index), len(copies), rival, *around)
    return ".".join(f"{part:x}" for part in parts)


def find_line(lines: Sequence[str], anchor: str) -> int | None:
    """Return the line's number now, or None if it changed or is gone. Indentation is ignored."""
    try:
        digest, rank, count, rival, *around = (int(part, 16) for part in anchor.split("."))
    except ValueError:
        return None
    copies = [at for at, line in enumerate(lines) if _digest(line) == digest]
    if not copies:
        return None
    likeness, _, index = max(
        (_count_matching_neighbours(lines, at, around), -abs(order - rank), at)
        for order, at in enumerate(copies)
    )
    # If a copy has gone, it may be ours, so a match must beat the most similar other copy.
    needed = rival if len(copies) < count else 0
    return index + 1 if likeness > needed or len(copies) == count == 1 else None


def _digest(line: str) -> int:
    """Hash a line without its indentation. A blank line gives 0."""
    return zlib.crc32(line.strip().encode(errors="replace"))


def _neighbour_digests(lines: Sequence[str], index: int) -> list[int]:
    return [_digest(lines[index + by]) if 0 <= index + by < len(lines) else 0 for by in _NEIGHBOURS]


def _count_matching_neighbours(lines: Sequence[str], index: int, around: list[int]) -> int:
    return sum(
        was == now
        for was, now in zip(around, _neighbour_digests(lines, index), strict=False)
        if was
    )
