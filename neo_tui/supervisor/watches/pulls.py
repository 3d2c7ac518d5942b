"""Look at a pull request: tell the news, see its round through, and start the next."""

from neo_tui.repo.github.checks import read_checks
from neo_tui.repo.github.comments import read_comments
from neo_tui.repo.github.pulls import read_pull
from neo_tui.supervisor.watches import news
from neo_tui.supervisor.watches.delivery import abandon, see_through
from neo_tui.supervisor.watches.feedback import bygone, to_mend
from neo_tui.supervisor.watches.look import Look
from neo_tui.supervisor.watches.rounds import start_round


def look_at_pull(look: Look) -> None:
    watch, known = look.watch, look.known
    pull = read_pull(look.repository, watch.number)
    if pull.state != "open":
        if look.round:
            abandon(look.db, look.round)
        look.tell(pull.state, f"It is {pull.state}, so the watch has ended.")
        return look.go_on(None, ended=pull.state)
    news.tell_of_pull(look, pull)
    if look.round:
        look.save()
        see_through(look, look.round, pull)
        if known.head != pull.head:  # What was read is from before its own push.
            return None
    checks = read_checks(look.repository, pull.head)
    news.tell_of_checks(look, pull.head, checks)
    may_act = watch.mode != "notify" and look.round is None
    look.found_change |= pull.updated_at != known.updated_at
    # The time has only seconds, so the look after a change reads the comments once more.
    if look.found_change or not watch.quiet or (may_act and to_mend(look, pull.head, checks)):
        comments = read_comments(pull)
        news.tell_of_comments(look, comments)
        if watch.mode == "notify":
            known.settled |= bygone(comments)
        known.updated_at = pull.updated_at
        look.save(title=look.clean(pull.title))
        if may_act:
            start_round(look, pull, comments, checks)
    return None
