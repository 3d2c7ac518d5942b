"""Which comments and checks call for a round, and how its agent is given them."""

import json
from collections.abc import Iterator, Sequence

from neo_tui.repo.github.checks import Check, overall
from neo_tui.repo.github.comments import Comment
from neo_tui.supervisor.watches.look import Look

MOST_CHARACTERS = 80_000  # of comments in one round. The rest wait for the next.
LONGEST_COMMENT = 8_000
MOST_EARLIER = 5  # comments of its thread that go with one

# A job that was cancelled, or that awaits approval, says nothing against the code.
_FAULTS = ("failure", "timed_out", "error")


def bygone(comments: Sequence[Comment]) -> set[str]:
    """Of what was said while the watch did not act, all but what visibly still awaits an answer:
    open threads in which neo has not spoken since, and requests for changes that stand."""
    verdicts = {c.author: c for c in comments if c.verdict not in ("", "commented")}
    waiting = {c.key for c in verdicts.values() if c.verdict == "changes_requested"}
    answered = set()
    for each in reversed(comments):
        if each.is_by_neo:
            answered.add(each.thread)
        elif each.line and each.thread not in answered:
            waiting.add(each.key)
    return {each.key for each in comments} - waiting


def to_answer(look: Look, comments: Sequence[Comment]) -> dict[str, str]:
    """By its key, each comment that awaits a round, as the agent is given it."""
    fresh = [each for each in comments if each.key not in look.known.settled and _asks(each)]
    threads = {each.thread for each in fresh if each.thread}
    around = [each for each in comments if each.thread in threads]
    writers = look.writers({each.author for each in (*fresh, *around)})
    look.known.settled.update(each.key for each in fresh if each.author not in writers)
    trusted = [each for each in around if each.author in writers]
    return dict(_quoted(look, [each for each in fresh if each.author in writers], trusted))


def to_mend(look: Look, head: str, checks: Sequence[Check]) -> bool:
    """Once for each commit, and only when all its checks have ended."""
    has_fault = overall(checks) == "failed" and any(each.outcome in _FAULTS for each in checks)
    return has_fault and head != look.known.mended_head


def as_data(value: object) -> str:
    """One line, in which no outside text can close a tag or open one."""
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")


def _asks(comment: Comment) -> bool:
    is_over = comment.is_resolved or comment.verdict in ("approved", "dismissed")
    return bool(comment.body.strip()) and not (is_over or comment.is_by_neo)


def _quoted(
    look: Look, comments: Sequence[Comment], around: Sequence[Comment]
) -> Iterator[tuple[str, str]]:
    def words(comment: Comment, limit: int) -> dict[str, object]:
        text = look.clean(comment.body)
        return {"author": comment.author, "text": text[:limit] + " […]" * (len(text) > limit)}

    room = MOST_CHARACTERS
    for each in comments:
        earlier = [c for c in around if c.thread == each.thread and c.id < each.id][-MOST_EARLIER:]
        fields = {
            "key": each.key,
            "file": each.path,
            "line": each.line,
            "in_reply_to": [words(c, LONGEST_COMMENT // 10) for c in earlier],
            **words(each, LONGEST_COMMENT),
        }
        line = as_data({name: value for name, value in fields.items() if value})
        if (room := room - len(line)) < 0:
            return
        yield each.key, line
