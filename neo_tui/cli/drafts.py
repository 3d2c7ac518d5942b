"""`neo drafts` and its verbs."""

import io
import sys

import click
import msgspec

from neo_tui.cli.output import json_option, pass_to_verb, say, say_json, say_table
from neo_tui.cli.root import Options, database
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import counted
from neo_tui.repo.github.comments import Verdict
from neo_tui.repo.github.pulls import MAX_BODY, HeadMoved
from neo_tui.runs.drafts import records, submission
from neo_tui.runs.drafts.records import Draft, find_draft, list_drafts, read_draft


def _as_json(draft: Draft) -> dict[str, object]:
    comments = [{"number": n, **msgspec.to_builtins(each)} for n, each in draft.comments.items()]
    return msgspec.structs.asdict(draft) | {
        "repository": str(draft.repository),
        "comments": comments,
    }


def _report(output: str, id: str, words: str) -> None:
    if output == "json":
        say_json(_as_json(read_draft(database(), id)))
    else:
        say(words)


def _text(given: str) -> str:
    if given != "-":
        return given
    try:
        return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read(MAX_BODY + 1)
    except UnicodeDecodeError:
        raise UsageError("The text is not UTF-8. Save it as that, and try again.") from None


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def drafts(context: click.Context, output: str) -> None:
    """The reviews that review-pr has drafted here. An ID is a run's, or a pull request's number."""
    if pass_to_verb(context, output=output):
        return None
    found = list_drafts(database(), context.obj.place)
    if output == "json":
        return say_json([*map(_as_json, found)])
    rows = (
        (d.id, d.pull, d.head[:7], counted(len(d.comments), "comment"), d.url or "not posted")
        for d in found
    )
    say_table(rows, "No drafts here. `neo run review-pr --prompt NUMBER` makes one.")


@drafts.command()
@click.argument("id", default="")
@json_option
@click.pass_obj
def show(options: Options, id: str, output: str) -> None:
    """Show one with its numbered comments; with no ID, the latest."""
    draft = find_draft(database(), options.place, id)
    _report(output, draft.id, draft.markdown())


@drafts.command()
@click.argument("id")
@click.argument("number", type=int)
@click.argument("text")
@json_option
@click.pass_obj
def edit(options: Options, id: str, number: int, text: str, output: str) -> None:
    """Give a comment another text. With - as TEXT, it is read from stdin."""
    if not (text := _text(text)).strip():
        raise UsageError("The text is empty. To remove a comment, use `neo drafts drop`.")
    id = find_draft(db := database(), options.place, id).id
    records.set_comment(db, id, number, text)
    _report(output, id, f"Changed comment {number}.")


@drafts.command()
@click.argument("id")
@click.argument("number", type=int)
@json_option
@click.pass_obj
def drop(options: Options, id: str, number: int, output: str) -> None:
    """Remove a comment. The others keep their numbers."""
    id = find_draft(db := database(), options.place, id).id
    records.set_comment(db, id, number, "")
    _report(output, id, f"Dropped comment {number}.")


@drafts.command()
@click.argument("id")
@click.argument("text")
@json_option
@click.pass_obj
def summary(options: Options, id: str, text: str, output: str) -> None:
    """Give the review another summary. With - as TEXT, it is read from stdin."""
    id = find_draft(db := database(), options.place, id).id
    records.set_summary(db, id, _text(text))
    _report(output, id, "Changed the summary.")


@drafts.command()
@click.argument("id")
@click.option("--approve", is_flag=True, help="Approve the pull request.")
@click.option("--request-changes", is_flag=True, help="Request changes.")
@click.option("--anyway", is_flag=True, help="If it has moved, post on the commit that was read.")
@json_option
@click.pass_obj
def submit(
    options: Options, id: str, approve: bool, request_changes: bool, anyway: bool, output: str
) -> None:
    """Post it to GitHub as one review, in your name."""
    if approve and request_changes:
        raise UsageError("Give --approve or --request-changes, not both.")
    if not id:  # as from an unset variable
        raise UsageError("The ID is empty. `neo drafts` lists them.")
    verdict: Verdict = "APPROVE" if approve else "REQUEST_CHANGES" if request_changes else "COMMENT"
    id = find_draft(db := database(), options.place, id).id
    try:
        _report(output, id, submission.submit(db, id, verdict, anyway))
    except HeadMoved as moved:
        raise HeadMoved(f"{moved} Review it again, or add --anyway.") from None
