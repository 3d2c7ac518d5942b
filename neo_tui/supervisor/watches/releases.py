"""Look for a new release. In `prepare`, a sealed run does what the watch's note says about it."""

from pathlib import Path

from neo_tui.config.wording import one_line
from neo_tui.repo.github.releases import Release, latest_release
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.supervisor.watches.delivery import see_through
from neo_tui.supervisor.watches.feedback import as_data
from neo_tui.supervisor.watches.look import Look
from neo_tui.supervisor.watches.records import Round
from neo_tui.supervisor.watches.rounds import may_start_round, next_branch, run_of_next_round

LONGEST_NOTES = 20_000


def look_at_releases(look: Look) -> None:
    """By its date, since an older one is the latest again when a release is taken back."""
    if look.round:
        see_through(look, look.round, None)
    release, known = latest_release(look.repository), look.known
    if release is None:
        return
    if release.published_at > known.updated_at:
        notes = one_line(look.clean(release.notes), 200)
        look.tell("release", f"{release.name} is out. {notes}", release.url)
        known.updated_at, known.release = release.published_at, release.tag
        look.go_on(look.round)
    if look.watch.mode == "notify":
        known.release = ""
    elif known.release == release.tag and not look.round and may_start_round(look):
        run = run_of_next_round(look) or dispatch(look.db, look.place, _order(look, release)).run
        look.tell("round", f"Run {run.id} takes up {release.name}.", aloud=False)
        known.release = ""
        look.go_on(Round(run.base, (), False, run.id), rounds=look.watch.rounds + 1)


def _order(look: Look, release: Release) -> Order:
    notes = look.clean(release.notes)[:LONGEST_NOTES]
    about = {"of": look.watch.name, "tag": release.tag, "notes": notes}
    return Order(
        "developer",
        look.watch.note,
        constraints=(Path(__file__).with_name("release.md").read_text("utf-8").strip(),),
        context=look.clean(f"<release>\n{as_data(about)}\n</release>"),
        branch=next_branch(look),
        sealed=True,
        meta={"watch": look.watch.id},
    )
