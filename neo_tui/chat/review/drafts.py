"""A draft review in a chat: as something to view, and as text where there is no viewer."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.chat.events import Info
from neo_tui.chat.review.comments import Comment
from neo_tui.chat.review.page import Page, Spot, read_page
from neo_tui.chat.review.subjects import Subject, commit_subject
from neo_tui.config.paths import Place
from neo_tui.config.wording import counted
from neo_tui.repo.diff import diff_files
from neo_tui.repo.git import Git
from neo_tui.repo.github.comments import LineComment
from neo_tui.repo.github.pulls import HeadMoved
from neo_tui.repo.hunks import DiffLine
from neo_tui.runs.drafts.records import (
    Draft,
    find_draft,
    list_drafts,
    read_draft,
    require_unsent,
    root_of,
)
from neo_tui.runs.drafts.submission import VERDICTS, submit
from neo_tui.session.questions import Question
from neo_tui.store.database import Database
from neo_tui.store.threads import off_loop

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

Choose = Callable[[str, Sequence[str]], Awaitable[int | None]]


class OpenDraft(Struct, frozen=True):
    draft: Draft
    subject: Subject
    comments: dict[int, Comment]  # by their numbers in the draft


def open_draft(db: Database, place: Place, name: str) -> OpenDraft:
    """This blocks."""
    require_unsent(draft := _meant(db, place, name))
    root, title = root_of(db, draft.id), f"Draft review of #{draft.number} at {draft.head[:7]}"
    files = diff_files(Git(root), draft.merge_base, draft.head)
    subject = commit_subject(root, title, files, draft.head)
    page_of = cache(partial(read_page, subject))
    comments = {
        number: Comment(title, each.path, _spot(page_of(each.path), each), each.body)
        for number, each in draft.comments.items()
    }
    first = min((each.path for each in comments.values()), default="")
    return OpenDraft(draft, replace(subject, first=first), comments)


def as_line_comment(comment: Comment) -> LineComment:
    line = comment.spot.line
    if line.sign == "-":
        return LineComment(comment.path, line.old, comment.text, "LEFT")
    return LineComment(comment.path, line.new, comment.text)


async def offer_to_submit(id: str, choose: Choose) -> str:
    """Say what was posted, if the person chose to post anything."""
    require_unsent(draft := await off_loop(lambda db: read_draft(db, id)))
    title = f"Post the summary and {counted(len(draft.comments), 'comment')} to {draft.pull}?"
    if not (chosen := await choose(title, ["Not now", *VERDICTS.values()])):
        return ""
    verdict = [*VERDICTS][chosen - 1]
    try:
        return await off_loop(lambda db: submit(db, id, verdict))
    except HeadMoved:
        title = f"#{draft.number} has new commits, which this review has not seen"
        if not await choose(title, ["Keep the draft", f"Post it on {draft.head[:7]} anyway"]):
            return ""
    return await off_loop(lambda db: submit(db, id, verdict, even_if_moved=True))


async def show_as_text(chat: "Chat", name: str) -> None:
    async def choose(title: str, options: Sequence[str]) -> int | None:
        answer = await chat.ask(Question(title, tuple(options)))
        return answer if isinstance(answer, int) else None

    draft = _meant(chat.wiring.db, chat.place, name)
    chat.emit(Info(draft.markdown()))
    if not draft.url:
        chat.emit(Info(f"To change it: `!neo drafts edit {draft.id} N TEXT`, `drop` or `summary`."))
        chat.emit(Info(await offer_to_submit(draft.id, choose) or "Nothing was posted."))


def _meant(db: Database, place: Place, name: str) -> Draft:
    """With no name, the latest that is neither posted nor overtaken by a later review."""
    seen = set()
    for draft in () if name else list_drafts(db, place):
        if not draft.url and draft.pull not in seen:
            return draft
        seen.add(draft.pull)
    return find_draft(db, place, name)


def _spot(page: Page, comment: LineComment) -> Spot:
    if not page.lines:
        return Spot(DiffLine(" ", comment.line, comment.line, ""), "")
    removed = (at for at, ln in enumerate(page.lines) if (ln.sign, ln.old) == ("-", comment.line))
    return page.spot_at(next(removed, 0) if comment.side == "LEFT" else page.index_of(comment.line))
