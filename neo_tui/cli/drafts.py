"""`neo drafts` and its verbs."""

import io
import sys

import click
import msgspec

from neo_tui.cli.options import GlobalOptions, json_option, open_database, pass_to_subcommand
from neo_tui.cli.output import print_list, print_result
from neo_tui.config.errors import UsageError
from neo_tui.config.format import pluralize
from neo_tui.repo.github.comments import GitHubVerdict
from neo_tui.repo.github.pulls import MAX_BODY, HeadMoved
from neo_tui.runs import draft_reviews
from neo_tui.runs.draft_reviews import DraftReview, find_draft, list_drafts, read_draft


def _as_json(draft: DraftReview) -> dict[str, object]:
    comments = [{"number": n, **msgspec.to_builtins(each)} for n, each in draft.comments.items()]
    return msgspec.structs.asdict(draft) | {
        "repository": str(draft.repository),
        "comments": comments,
    }


def _format_row(draft: DraftReview) -> tuple[str, ...]:
    comments = pluralize(len(draft.comments), "comment")
    return draft.id, draft.pull, draft.head[:7], comments, draft.url or "not posted"


def _print_draft(id: str, text: str) -> None:
    print_result(_as_json(read_draft(open_database(), id)), text)


def _read_text_argument(given: str) -> str:
    if given != "-":
        return given
    try:
        return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read(MAX_BODY + 1)
    except UnicodeDecodeError:
        raise UsageError("The text is not UTF-8. Save it as that, and try again.") from None


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def drafts(context: click.Context) -> None:
    """The reviews that review-pr has drafted here. An ID is a run's, or a pull request's number."""
    if not pass_to_subcommand(context):
        empty = "No drafts here. `neo run review-pr --prompt NUMBER` makes one."
        print_list(list_drafts(open_database(), context.obj.project), _as_json, _format_row, empty)


@drafts.command()
@click.argument("id", default="")
@json_option
@click.pass_obj
def show(options: GlobalOptions, id: str) -> None:
    """Show one with its numbered comments; with no ID, the latest."""
    draft = find_draft(open_database(), options.project, id)
    print_result(_as_json(draft), draft.markdown())


@drafts.command()
@click.argument("id")
@click.argument("number", type=int)
@click.argument("text")
@json_option
@click.pass_obj
def edit(options: GlobalOptions, id: str, number: int, text: str) -> None:
    """Give a comment another text. With - as TEXT, it is read from stdin."""
    if not (text := _read_text_argument(text)).strip():
        raise UsageError("The text is empty. To remove a comment, use `neo drafts drop`.")
    id = find_draft(db := open_database(), options.project, id).id
    draft_reviews.set_comment(db, id, number, text)
    _print_draft(id, f"Changed comment {number}.")


@drafts.command()
@click.argument("id")
@click.argument("number", type=int)
@json_option
@click.pass_obj
def drop(options: GlobalOptions, id: str, number: int) -> None:
    """Remove a comment. The others keep their numbers."""
    id = find_draft(db := open_database(), options.project, id).id
    draft_reviews.set_comment(db, id, number, "")
    _print_draft(id, f"Dropped comment {number}.")


@drafts.command()
@click.argument("id")
@click.argument("text")
@json_option
@click.pass_obj
def summary(options: GlobalOptions, id: str, text: str) -> None:
    """Give the review another summary. With - as TEXT, it is read from stdin."""
    id = find_draft(db := open_database(), options.project, id).id
    draft_reviews.set_summary(db, id, _read_text_argument(text))
    _print_draft(id, "Changed the summary.")


@drafts.command()
@click.argument("id")
@click.option("--approve", is_flag=True, help="Approve the pull request.")
@click.option("--request-changes", is_flag=True, help="Request changes.")
@click.option("--anyway", is_flag=True, help="Post on the reviewed commit, despite newer ones.")
@json_option
@click.pass_obj
def submit(
    options: GlobalOptions, id: str, approve: bool, request_changes: bool, anyway: bool
) -> None:
    """Post it to GitHub as one review, in your name."""
    if approve and request_changes:
        raise UsageError("Give --approve or --request-changes, not both.")
    if not id:  # as from an unset variable
        raise UsageError("The ID is empty. `neo drafts` lists them.")
    verdict: GitHubVerdict = (
        "APPROVE" if approve else "REQUEST_CHANGES" if request_changes else "COMMENT"
    )
    id = find_draft(db := open_database(), options.project, id).id
    try:
        _print_draft(id, draft_reviews.submit_draft(db, id, verdict, anyway))
    except HeadMoved as moved:
        raise HeadMoved(f"{moved} Review it again, or add --anyway.") from None
