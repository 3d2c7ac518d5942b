"""Turn a run's summary into replies, and post each of them once."""

import re
from collections.abc import Sequence

from neo_tui.repo.github.comments import Comment, post_comment, read_comments
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.supervisor.watches.records import Round

MOST_THREADS = 20  # GitHub limits how fast comments come. Further answers go in the main one.
LONGEST_REPLY = 10_000

_SECTION = re.compile(r"^#+ *`?(line:\d+)`?[ \t:]*$", re.MULTILINE)
_WORD_JOINER = "\u2060"


def post_replies(pull: PullRequest, round: Round, summary: str, pushed: str | None) -> int:
    """Safe to repeat. Returns how many there are."""
    comments, mark = read_comments(pull), f"<!-- run {round.run_id} -->"
    posted = {each.thread for each in comments if each.is_by_neo and mark in each.body}
    asked = [each for each in comments if each.key in round.comments and each.thread]
    threads = {each.thread: each for each in asked}
    lead = f"neo pushed {pushed}, and says:" if pushed else "neo changed nothing, and says:"
    replies = _by_thread(summary, asked)
    for thread, words in replies.items():
        if thread not in posted:
            post_comment(pull, f"{lead}\n\n{harmless(words)}\n\n{mark}", threads.get(thread))
    return len(replies)


def is_silent(summary: str) -> bool:
    return summary.strip("`. \n").lower() in ("no reply", "")


def harmless(text: str) -> str:
    """It is posted under the person's login, and bots obey `/approve` and `@bot merge` from that.
    An image would be fetched, with whatever its address holds."""
    inert = re.sub(r"[@<]|!(?=\[)|(?<!\S)/", rf"\g<0>{_WORD_JOINER}", text[:LONGEST_REPLY])
    return "\n".join(f"> {line}" for line in inert.splitlines())


def _by_thread(summary: str, asked: Sequence[Comment]) -> dict[int | None, str]:
    """What belongs in no thread is under None."""
    by_key = {each.key: each for each in asked}
    opening, *sections = _SECTION.split(summary)
    parts: dict[int | None, list[str]] = {None: [] if is_silent(opening) else [opening.strip()]}
    for key, words in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if (comment := by_key.get(key)) and len(parts) <= MOST_THREADS:
            parts.setdefault(comment.thread, []).append(words)
        else:
            parts[None].append(f"On `{comment.path}`: {words}" if comment else words)
    return {thread: "\n\n".join(words) for thread, words in parts.items() if any(words)}
