"""What the person says about lines of code, and the one message that carries it all."""

from collections.abc import Sequence
from itertools import count

from msgspec import Struct, field

from neo_tui.chat.review.page import Spot
from neo_tui.config.wording import fenced, one_line

_QUOTED_CHARACTERS = 300


class Comment(Struct, frozen=True):
    source: str  # the title of its subject, unless that is the working tree
    path: str
    spot: Spot
    text: str = ""
    id: int = field(default_factory=count().__next__)  # It outlasts edits and moves.


def comments_message(comments: Sequence[Comment]) -> str:
    if not comments:
        return ""
    which = "this comment" if len(comments) == 1 else f"these {len(comments)} comments"
    parts = [f"Address {which} on the code."]
    for comment in sorted(comments, key=lambda each: (each.source, each.path, each.spot.line.new)):
        line = comment.spot.line
        where = f"{comment.path}:{line.new}"
        if line.sign == "-":
            where = f"{comment.path}, the removed line {line.old}"
        source = f" (in {comment.source})" if comment.source else ""
        quote = one_line(line.text, _QUOTED_CHARACTERS)
        parts.append("\n".join([where + source, *[fenced(quote)] * bool(quote), comment.text]))
    return "\n\n".join(parts)
