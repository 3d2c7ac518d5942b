"""The supervisor's own tools: `dispatch`, `steer` and `ask`. None of them waits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from neo_tui.config.paths import Place, abbreviate
from neo_tui.config.wording import dollars
from neo_tui.journal.decisions import Option
from neo_tui.runs import control
from neo_tui.runs.brief import read_brief, read_progress
from neo_tui.runs.order import Order
from neo_tui.runs.queueing import masked_order
from neo_tui.runs.records import Run, find_run
from neo_tui.runs.tools import DispatchArguments
from neo_tui.safety.masking import Masker
from neo_tui.safety.trust import load_trusted_config
from neo_tui.session.session import Session
from neo_tui.store.repositories import listed_repositories, repository_id, storable
from neo_tui.store.threads import off_loop
from neo_tui.supervisor.catalog import require_startable
from neo_tui.supervisor.guard import objection
from neo_tui.supervisor.requests import Launch, Question, request
from neo_tui.supervisor.station import Station
from neo_tui.tools.ask import AskArguments
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

LEAST_BUDGET = 1.0  # dollars: a run with less would only stop to ask for more


class DelegateArguments(DispatchArguments, frozen=True):
    repo: str | None = None
    after: str | None = None
    pull_request: bool = False


@dataclass(frozen=True)
class Delegate(Tool[DelegateArguments]):
    """Start an agent or a pipeline in the background, in a clone of HEAD. `checks` are commands
    that must pass; `args` are a pipeline's. `after` is a run of yours whose branch it starts from
    and adds to. `repo` is the path of another repository. `push` and `pull_request` wait for the
    user's yes."""

    name = "dispatch"
    arguments = DelegateArguments

    station: Station
    session: Session

    async def run(self, args: DelegateArguments, permit: Permit) -> Output:
        station, (place, order) = self.station, self._order(args, self.station.place)
        repository, settings = repository_id(station.db, place), load_trusted_config(place).settings
        allowance, usual = station.allowance(), settings.budget.run_usd
        room = allowance.for_runs_usd
        is_short = room < min(usual, LEAST_BUDGET)
        if is_short and room + allowance.held_usd >= LEAST_BUDGET:
            raise ToolError(
                "Your runs under way hold the rest of today's cap. Wait for one to end."
            )
        reasons = [
            "It would push its branch." * (order.git_strategy != "local"),
            "Your permissions.ask covers dispatch." * (self.name in settings.permissions.ask),
            f"It could pass today's cap of {dollars(allowance.cap_usd)}." * is_short,
            objection(station.db, station.name, repository, order.goal),
        ]
        if self.name in settings.permissions.deny:
            raise ToolError("The rule `dispatch` in permissions.deny forbids this.")
        if is_short:  # A yes lets it pass the cap.
            order = replace(order, meta=order.meta | {"past_cap": True})
        else:
            order = station.fitted(order, settings)
        if why := " ".join(filter(None, reasons)):
            return self._propose(Launch(storable(place.cwd), order), place, why)
        run, notes = await station.dispatch(place, order)
        started = f"Started run {run.id}" + (f" on {run.branch}." if run.branch else ".")
        return Output("\n".join([started, *notes]), f"run {run.id}")

    def _order(self, args: DelegateArguments, here: Place) -> tuple[Place, Order]:
        earlier = args.after and _own(self.station, args.after)
        if earlier and not earlier.branch:
            raise ToolError(f"Run {earlier.id} only read, so it has no branch to go on from.")
        place = Place.at(Path(earlier.cwd)) if earlier else self._place_of(args.repo, here)
        order = Order(
            args.name,
            storable(args.prompt),
            tuple(map(storable, args.criteria)),
            tuple(map(storable, args.checks)),
            branch=earlier.branch if earlier else None,
            git_strategy="pr" if args.pull_request else "branch" if args.push else "local",
            with_changes=args.with_changes,
            meta={"chosen": True},
            # Its branch may hold what a stranger asked for.
            sealed=read_brief(self.station.db, earlier.id).order.sealed if earlier else False,
            args={storable(name): storable(text) for name, text in args.args.items()},
        )
        require_startable(place, order)
        return place, masked_order(Masker(place), order)

    def _place_of(self, repo: str | None, here: Place) -> Place:
        if not repo:
            return here
        listed = listed_repositories(self.station.db)
        named = [each for each in listed if repo in (str(each), abbreviate(each), each.name)]
        if len(named) != 1:
            raise ToolError(f"`repo` is the path of one of: {', '.join(map(str, listed))}.")
        return Place.at(named[0])

    def _propose(self, launch: Launch, place: Place, why: str) -> Output:
        station, order = self.station, launch.order
        lines = [
            order.goal,
            *(f"Done when: {each}" for each in order.criteria),
            *(f"Check: {each}" for each in order.checks),
            *(f"Argument: {name}={value}" for name, value in order.args.items()),
            *[f"On {order.branch}."] * bool(order.branch),
            *["With your uncommitted work."] * order.with_changes,
            *["Then open a pull request."] * (order.git_strategy == "pr"),
        ]
        decision = request(
            station.db,
            station.name,
            station.origin._replace(repository_id=repository_id(station.db, place)),
            launch,
            f"Start {order.agent} in {abbreviate(place.root)}? {why}",
            "\n".join(lines),
        )
        text = f"Not started: it awaits the user's yes (decision {decision.id}). {why}"
        return Output(f"{text} If they agree it starts by itself.", "waits for you")


@dataclass(frozen=True)
class Propose(Delegate):
    """Propose that an agent or a pipeline is started. The user reads the whole order and decides.
    `checks` are commands that must pass."""

    place: Place
    source: str

    async def run(self, args: DelegateArguments, permit: Permit) -> Output:
        if args.push or args.pull_request or args.with_changes or args.after or args.repo:
            raise ToolError("A message from outside can lead only to a plain, local run.")
        place, order = self._order(args, self.place)
        launch = Launch(storable(place.cwd), replace(order, sealed=True), from_outside=True)
        output = self._propose(launch, place, f"A message from {self.source} led to this.")
        self.session.end_turn()
        return output


class SteerArguments(Arguments, frozen=True):
    id: str
    action: Literal["nudge", "resume", "cancel"]
    text: str = ""


@dataclass(frozen=True)
class Steer(Tool[SteerArguments]):
    """Act on a run of yours: nudge it with `text`, resume one that failed or was interrupted, or
    cancel it."""

    name = "steer"
    arguments = SteerArguments

    station: Station

    async def run(self, args: SteerArguments, permit: Permit) -> Output:
        run = _own(self.station, args.id)
        if args.action == "cancel":
            run = await off_loop(lambda db: control.cancel(db, run.id))
            return Output(f"Run {run.id} is {run.status}.", run.status)
        self._require_leave(run, args.action)
        if args.text or args.action == "nudge":
            control.nudge(
                self.station.db, run.id, f"(From your supervisor, not the user:) {args.text}"
            )
        if args.action == "resume":
            run = await off_loop(lambda db: control.resume(db, run.id))
        return Output(f"Run {run.id} is {run.status}.", run.status)

    def _require_leave(self, run: Run, action: str) -> None:
        db, order = self.station.db, read_brief(self.station.db, run.id).order
        reason = None
        if order.git_strategy != "local":
            reason = "It pushes, and the user agreed only to the order as it stood."
        elif action == "resume" and run.status == "paused":
            reason = "The user paused it."
        elif action == "resume":
            needs = read_progress(db, run.id).budget_usd - run.cost_usd
            reason = objection(db, self.station.name, run.repository_id, order.goal)
            if needs > self.station.allowance().left_usd:
                reason = "It could pass today's cap."
        if reason:
            raise ToolError(f"{reason} Tell the user, who can `neo runs {action} {run.id}`.")


@dataclass(frozen=True)
class Consult(Tool[AskArguments]):
    """Leave the user a question. It returns at once, and you are woken with the answer. Put the
    option you recommend first; they may answer freely."""

    name = "ask"
    arguments = AskArguments

    station: Station

    async def run(self, args: AskArguments, permit: Permit) -> Output:
        station = self.station
        question, *labels = (storable(each).strip() for each in (args.question, *args.options))
        options = {label.casefold(): Option(label, label) for label in labels if label}
        decision = request(
            station.db, station.name, station.origin, Question(), question, "", [*options.values()]
        )
        return Output(f"Asked, as decision {decision.id}. Do not wait for it.", "waits for you")


def _own(station: Station, id: str) -> Run:
    run = find_run(station.db, id)
    if run.chat_id != station.origin.agent or run.parent_id or not (run.meta or {}).get("chosen"):
        raise ToolError(f"Run {run.id} is not one that you started.")
    return run
