"""Select the comments and checks that need a fix round, and encode them for its agent."""

import json
from collections.abc import Iterator, Sequence

from neo_tui.repo.github.checks import CiCheck, overall_state
from neo_tui.repo.github.comments import PullComment
from neo_tui.supervisor.watches.poll import WatchPoll

MAX_CHARACTERS = 80_000  # of comments in one round. The rest wait for the next.
MAX_COMMENT_LENGTH = 8_000
MAX_EARLIER_COMMENTS = 5  # comments of its thread that go with one

# A job that was cancelled, or that awaits approval, says nothing against the code.
_FAILED_OUTCOMES = ("failure", "timed_out", "error")


def find_settled_comments(comments: Sequence[PullComment]) -> set[str]:
    """Return the keys of the comments, made while the watch did not act, that need no round: all
    but open threads that neo has not answered since, and standing requests for changes."""
    verdicts = {c.author: c for c in comments if c.verdict not in ("", "commented")}
    waiting = {c.key for c in verdicts.values() if c.verdict == "changes_requested"}
    answered = set()
    for each in reversed(comments):
        if each.is_by_neo:
            answered.add(each.thread)
        elif each.line and each.thread not in answered:
            waiting.add(each.key)
    return {each.key for each in comments} - waiting


def select_comments_to_answer(poll: WatchPoll, comments: Sequence[PullComment]) -> dict[str, str]:
    """Return each comment that awaits a round, by key, encoded for the agent."""
    fresh = [
        each for each in comments if each.key not in poll.state.settled and _needs_answer(each)
    ]
    threads = {each.thread for each in fresh if each.thread}
    around = [each for each in comments if each.thread in threads]
    writers = poll.writers({each.author for each in (*fresh, *around)})
    poll.state.settled.update(each.key for each in fresh if each.author not in writers)
    trusted = [each for each in around if each.author in writers]
    return dict(_encode_comments(poll, [each for each in fresh if each.author in writers], trusted))


def should_fix_checks(poll: WatchPoll, head: str, checks: Sequence[CiCheck]) -> bool:
    """Return whether failed checks need a round: once per commit, after all have ended."""
    has_fault = overall_state(checks) == "failed" and any(
        each.outcome in _FAILED_OUTCOMES for each in checks
    )
    return has_fault and head != poll.state.mended_head


def encode_untrusted(value: object) -> str:
    """Encode a value as one line of JSON, in which outside text cannot open or close a tag."""
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")


def _needs_answer(comment: PullComment) -> bool:
    is_over = comment.is_resolved or comment.verdict in ("approved", "dismissed")
    return bool(comment.body.strip()) and not (is_over or comment.is_by_neo)


def _encode_comments(
    poll: WatchPoll, comments: Sequence[PullComment], around: Sequence[PullComment]
) -> Iterator[tuple[str, str]]:
    def encode(comment: PullComment, limit: int) -> dict[str, object]:
        text = poll.mask(comment.body)
        if len(text) > limit:
            text = text[:limit] + " […]"
        return {"author": comment.author, "text": text}

    room = MAX_CHARACTERS
    for each in comments:
        earlier = [c for c in around if c.thread == each.thread and c.id < each.id][
            -MAX_EARLIER_COMMENTS:
        ]
        fields = {
            "key": each.key,
            "file": each.path,
            "line": each.line,
            "in_reply_to": [encode(c, MAX_COMMENT_LENGTH // 10) for c in earlier],
            **encode(each, MAX_COMMENT_LENGTH),
        }
        line = encode_untrusted({name: value for name, value in fields.items() if value})
        if (room := room - len(line)) < 0:
            return
        yield each.key, line
