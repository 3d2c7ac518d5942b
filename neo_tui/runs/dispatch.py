"""Start a run. All that can be wrong with an order is found here, before anything is queued."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from neo_tui.agent.messages import Prompt, Reply, well_formed
from neo_tui.config.errors import UsageError
from neo_tui.config.layers import Config
from neo_tui.config.paths import Place
from neo_tui.config.wording import counted
from neo_tui.repo.git import Git
from neo_tui.role.definitions import Role
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone.start import look_up_branch, resolve_start
from neo_tui.runs.clone.uncommitted import left_behind
from neo_tui.runs.order import Order as Order
from neo_tui.runs.pipeline.definition import Blueprint
from neo_tui.runs.pipeline.library import Library
from neo_tui.runs.proposal import propose_once
from neo_tui.runs.queueing import masked_order, queue
from neo_tui.runs.records import LIVE, Run, find_run, list_runs
from neo_tui.runs.spawn import require_model
from neo_tui.safety.masking import Masker
from neo_tui.safety.trust import load_trusted_config
from neo_tui.store.database import Database
from neo_tui.store.repositories import repository_id, set_listed, storable

if TYPE_CHECKING:
    from neo_tui.session.log import Log

SLUG_WORDS = 5
CONVERSATION_CHARACTERS = 30_000


class Dispatched(NamedTuple):
    run: Run
    notes: list[str]  # for the person, such as what stayed behind


def dispatch(
    db: Database,
    place: Place,
    order: Order,
    started: Callable[[Run], object] = lambda _: None,
    notes: bool = True,
) -> Dispatched:
    """`started` hears of the run at once, since the notes take a look at every file."""
    config = load_trusted_config(place, {"model": order.model})
    library, blueprint = Library(place), None
    # Before its words go to a pipeline's preparation, or into a branch's name.
    order = masked_order(Masker(place), _well_formed(order))
    if isinstance(role := library.startable(order.agent), Blueprint):
        from neo_tui.runs.pipeline.opening import open_pipeline

        blueprint, order = open_pipeline(place, library.roles, role, order)
        role = blueprint.as_role
    _require_fit(order, role, blueprint)
    if order.branch and not role.read_only:
        _require_free(db, place, order.branch)
    if order.branch and role.read_only and not look_up_branch(Git(place.root), order.branch).commit:
        raise UsageError(f"There is no branch {order.branch}, and {role.name} is read-only.")
    _require_services(config, order, blueprint.roles.values() if blueprint else [role])
    id = os.urandom(4).hex()
    branch = f"neo/{_slug(order.goal)}-{id}" if order.branch is None else order.branch
    start = resolve_start(
        place.cwd,
        id,
        branch,
        writes=not role.read_only,
        with_changes=order.with_changes,
        at=order.at,
    )
    # A pull request is of the whole repository, and its diff names files from the root.
    subfolder = "." if order.against else str(place.cwd.relative_to(place.root))
    brief = Brief(order, role, start, config.settings, subfolder, blueprint)
    queue(db, brief, order.goal, repository_id(db, place), storable(place.cwd))
    set_listed(db, place.repository, True)
    started(run := find_run(db, id))
    words = (
        [*library.roles.problems, *start.notes, *_notes(db, run, order, config)] if notes else []
    )
    return Dispatched(run, list(filter(None, words)))


def recent_conversation(log: "Log") -> str:
    """What the person typed and the model said lately, so that a goal can refer to it."""
    from neo_tui.session.timeline import live_entries

    parts = []
    for entry in live_entries(log, [Prompt, Reply]):
        if isinstance(entry, Prompt) and entry.typed:
            parts.append(f"User: {entry.typed}")
        elif isinstance(entry, Reply) and entry.text:
            parts.append(f"Assistant: {entry.text}")
    return "\n\n".join(parts)[-CONVERSATION_CHARACTERS:]


def _require_free(db: Database, place: Place, branch: str) -> None:
    for run in list_runs(db, place, LIVE, steps=True):
        if run.branch == branch:
            raise UsageError(
                f"Run {run.parent_id or run.id} is writing to {branch}. Wait for it, or nudge it."
            )


def _require_fit(order: Order, role: Role, blueprint: Blueprint | None) -> None:
    if not order.goal.strip():
        raise UsageError(f"{role.name} needs a prompt: say what it is to do.")
    if order.args and not blueprint:
        raise UsageError(f"{role.name} is an agent, and only a pipeline takes --arg.")
    if role.read_only and order.git_strategy != "local":
        raise UsageError(f"{role.name} is read-only, so it has no branch to push.")
    if order.git_strategy == "merge" and not (blueprint and blueprint.main.merges):
        raise UsageError(f"{role.name} merges nothing: only epic does. Try --git-strategy pr.")


def _require_services(config: Config, order: Order, roles: Iterable[Role]) -> None:
    """So that a missing key, login or cluster is found before anything is spent."""
    for role in roles:
        require_model(config.settings, role.model)
    if order.git_strategy in ("pr", "merge"):
        from neo_tui.repo.github.repository import find_repository

        find_repository(config.place.root)
    if order.on == "cluster":
        from neo_tui.runs.cluster.address import require_cluster

        require_cluster(config.settings.runs.cluster)


def _well_formed(order: Order) -> Order:
    goal, context = well_formed([order.goal, order.context])
    criteria = tuple(map(well_formed, order.criteria))
    constraints = tuple(map(well_formed, order.constraints))
    return replace(order, goal=goal, context=context, criteria=criteria, constraints=constraints)


def _notes(db: Database, run: Run, order: Order, config: Config) -> Iterator[str]:
    if not (order.with_changes or order.at):
        yield left_behind(config.place.root)
    if order.git_strategy != "local" and not order.at:
        unpushed = Git(config.place.root).lines("rev-list", run.base, "--not", "--remotes", "--")
        if unpushed:
            yield f"Its push will also publish {counted(len(unpushed), 'commit')} of yours."
    if config.withheld:
        yield f"The run goes without {', '.join(config.withheld)}, until you run `neo trust`."
    if config.settings.runs.setup is None and "runs.setup" not in config.withheld:
        yield propose_once(db, run.repository_id, config.place.root)


def _slug(goal: str) -> str:
    plain = unicodedata.normalize("NFKD", goal[:200]).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower())[:SLUG_WORDS])[:40].strip("-") or "run"
