"""What people say on a pull request, and saying something there."""

from collections.abc import Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from neo_tui.repo.github.gh import Json, Refused
from neo_tui.repo.github.pulls import MAX_BODY, PullRequest, author_of
from neo_tui.repo.github.repository import Repository

Kind = Literal["comment", "review", "line"]
Verdict = Literal["COMMENT", "APPROVE", "REQUEST_CHANGES"]

# Neo posts under the person's login, so only this tells its words from theirs.
_SIGNATURE = "\n\n<!-- neo -->"
# Only GraphQL knows whether a thread is resolved.
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $endCursor: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $endCursor) {
      pageInfo { hasNextPage endCursor }
      nodes { isResolved comments(first: 1) { nodes { id } } }
    }
  } }
}"""


class Comment(Struct, frozen=True):
    kind: Kind
    id: int  # unique within its kind
    author: str
    body: str
    url: str
    created_at: str
    verdict: str = ""  # of a review: approved, changes_requested, commented or dismissed
    path: str = ""
    line: int | None = None  # None once that line has changed
    thread: int | None = None  # the id of the first comment on that line
    is_resolved: bool = False

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.id}"

    @property
    def is_by_neo(self) -> bool:
        return self.body.rstrip().endswith(_SIGNATURE.strip())


class LineComment(Struct, frozen=True):
    path: str
    line: int
    body: str
    side: Literal["LEFT", "RIGHT"] = "RIGHT"  # LEFT numbers the lines of the merge base


def read_comments(pull: PullRequest) -> list[Comment]:
    """The conversation, the reviews and the comments on lines, oldest first."""
    number = pull.number
    paths = (f"issues/{number}/comments", f"pulls/{number}/reviews", f"pulls/{number}/comments")
    with ThreadPoolExecutor() as pool:
        talk, reviews, lines = pool.map(lambda p: pull.repository.every(p, what=pull.what), paths)
    resolved_nodes = _resolved_threads(pull) if lines else set()
    resolved = {item["id"] for item in lines if item["node_id"] in resolved_nodes}
    comments = [_comment("comment", item) for item in talk]
    # GitHub wraps each lone comment on a line in a review that says nothing.
    comments += [
        _comment("review", item)
        for item in reviews
        if item["state"] != "PENDING" and (item["body"] or item["state"] != "COMMENTED")
    ]
    unsent = {item["id"] for item in reviews if item["state"] == "PENDING"}
    comments += [
        _comment("line", item, resolved)
        for item in lines
        if item["pull_request_review_id"] not in unsent
    ]
    return sorted(comments, key=lambda comment: comment.created_at)


def writers_among(repository: Repository, logins: Iterable[str]) -> set[str]:
    """Those who may push. GitHub tells only someone who may, so for anyone else there are none."""

    def may_write(login: str) -> bool:
        try:
            found = repository.get(f"collaborators/{quote(login, safe='')}/permission")
        except Refused:
            return False
        return found["permission"] in ("admin", "write")

    asked = list(set(logins))
    with ThreadPoolExecutor(4) as pool:
        return {login for login, may in zip(asked, pool.map(may_write, asked), strict=True) if may}


def post_comment(pull: PullRequest, body: str, answering: Comment | None = None) -> Comment:
    """In neo's name. An answer to a comment on a line goes into its thread."""
    fields = {"body": body[: MAX_BODY - len(_SIGNATURE)] + _SIGNATURE}
    if answering and answering.thread:
        path = f"pulls/{pull.number}/comments/{answering.thread}/replies"
        return _comment("line", pull.repository.send("POST", path, fields, pull.what))
    path = f"issues/{pull.number}/comments"
    return _comment("comment", pull.repository.send("POST", path, fields, pull.what))


def post_review(
    pull: PullRequest, verdict: Verdict, body: str, comments: Sequence[LineComment]
) -> Comment:
    """In the person's name, on `pull.head`. One line outside the diff gets all of it refused."""
    fields = {
        "commit_id": pull.head,
        "event": verdict,
        "body": body,
        "comments": [
            {"path": each.path, "line": each.line, "side": each.side, "body": each.body}
            for each in comments
        ],
    }
    path = f"pulls/{pull.number}/reviews"
    return _comment("review", pull.repository.send("POST", path, fields, pull.what))


def find_review(pull: PullRequest, words: str) -> Comment | None:
    items = pull.repository.every(f"pulls/{pull.number}/reviews", what=pull.what)
    sent = (_comment("review", item) for item in items if item["state"] != "PENDING")
    return next((review for review in sent if words in review.body), None)


def _resolved_threads(pull: PullRequest) -> set[str]:
    """The node id of the first comment of each."""
    return {
        first["id"]
        for page in pull.repository.query_pull(pull.number, _THREADS, "--paginate")
        for thread in page["reviewThreads"]["nodes"] or ()
        if thread and thread["isResolved"]
        for first in filter(None, thread["comments"]["nodes"] or ())
    }


def _comment(kind: Kind, item: Json, resolved: Container[int | None] = ()) -> Comment:
    thread = (item.get("in_reply_to_id") or item["id"]) if kind == "line" else None
    return Comment(
        kind=kind,
        id=item["id"],
        author=author_of(item),
        body=item.get("body") or "",
        url=item["html_url"],
        created_at=item["submitted_at" if kind == "review" else "created_at"],
        verdict=item["state"].lower() if kind == "review" else "",
        path=item.get("path", ""),
        line=item.get("line"),
        thread=thread,
        is_resolved=thread in resolved,
    )
