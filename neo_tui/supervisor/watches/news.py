"""What has changed on a pull request that a person would want to hear of."""

from collections.abc import Sequence

from neo_tui.config.wording import counted, one_line
from neo_tui.repo.github.checks import Check, overall
from neo_tui.repo.github.comments import Comment
from neo_tui.repo.github.pulls import PullRequest
from neo_tui.supervisor.watches.look import Look

MOST_QUOTED = 3

_VERDICTS = {"approved": "approved", "changes_requested": "requested changes"}


def tell_of_pull(look: Look, pull: PullRequest) -> None:
    known = look.known
    if pull.head != known.head:
        look.tell("pushed", f"It is now at {pull.head[:12]}.", aloud=False)
        known.head, look.found_change = pull.head, True
    if pull.merge_state != "unknown":  # as it is while GitHub works it out afresh
        if pull.merge_state == "dirty" and not known.has_conflict:
            look.tell("conflict", f"It conflicts with {pull.base_branch}.")
        known.has_conflict = pull.merge_state == "dirty"


def tell_of_checks(look: Look, head: str, checks: Sequence[Check]) -> None:
    """A failure is told at once, and a success when all have ended."""
    failed = ", ".join(check.name for check in checks if check.state == "failed")
    if failed:
        kind, text = "ci.failed", f"Checks failed at {head[:12]}: {failed}."
    elif overall(checks) == "passed":
        kind, text = "ci.passed", f"The checks passed at {head[:12]}."
    else:
        return
    if (text := look.clean(text)) != look.known.checks:
        look.tell(kind, text)
        look.known.checks, look.found_change = text, True


def tell_of_comments(look: Look, comments: Sequence[Comment]) -> None:
    """The person knows what they wrote themselves."""
    unseen = [each for each in comments if each.key not in look.known.seen]
    new = [each for each in unseen if not each.is_by_neo and each.author != look.login]
    remarks = [each for each in new if each.verdict not in _VERDICTS]
    if len(remarks) > MOST_QUOTED:
        authors = ", ".join(dict.fromkeys(each.author for each in remarks))
        look.tell("comment", f"{counted(len(remarks), 'comment')} from {authors}.", remarks[0].url)
    for each in new:
        if each.verdict in _VERDICTS or len(remarks) <= MOST_QUOTED:
            kind = "review" if each.kind == "review" else "comment"
            look.tell(kind, _in_a_line(look, each), each.url)
    look.known.seen.update(each.key for each in unseen)


def _in_a_line(look: Look, comment: Comment) -> str:
    verb = _VERDICTS.get(comment.verdict, f"wrote on {comment.path}" if comment.path else "wrote")
    words = one_line(look.clean(comment.body), 200)
    return f"{comment.author} {verb}{f': {words}' if words else '.'}"
