"""The steps that are runs of their own: an agent, or a command."""

import asyncio
import math
import os
from contextlib import suppress

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.role.definitions import EDITING, Role
from neo_tui.runs import control
from neo_tui.runs.admission import POLL_SECONDS
from neo_tui.runs.brief import Brief, read_progress
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import Step
from neo_tui.runs.pipeline.marks import Value
from neo_tui.runs.pipeline.results import failure_of, value_of_run
from neo_tui.runs.pipeline.scene import Halt, Scene
from neo_tui.runs.pipeline.spot import Spot
from neo_tui.runs.pipeline.values import Scope, as_text, fill, items_of
from neo_tui.runs.queueing import queue
from neo_tui.runs.records import COMMAND, ENDED, LIVE, Run, Status, find_run

MOST_REVIVALS = 2
MAX_VARIABLE_BYTES = 100_000  # Linux refuses one of 128 KiB


class Children:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._db = scene, scene.db

    async def perform(self, step: Step, scope: Scope, spot: Spot) -> Value:
        """It takes up the run that an earlier worker had started for this step, if there is one."""
        id = self._scene.marks.runs().get(spot.key)
        if id is None or not self._take_over(find_run(self._db, id), step, spot):
            id = await self._start(step, scope, spot)
        run = await self._rest(id)
        self._scene.follow(run)
        if run.status == "paused":
            raise Halt(f"Run {id}, one of its steps, was paused.")
        if run.status == "completed":
            self._drop_clone(run)
        is_review = self._role(step, spot.read_only).result == "findings"
        return value_of_run(run, scope["goal"], is_review)

    def stop(self, wanted: Status) -> None:
        """Pause or cancel the steps under way, and keep what they have done."""
        runs = self._scene.unfinished()
        for run in runs:
            if run.status in LIVE or (wanted == "cancelled" and run.status not in ENDED):
                with suppress(NeoError):  # It has just ended.
                    control.ask_to_stop(self._db, run.id, wanted)
        for run in runs:
            self._scene.follow(control.wait(self._db, run.id, control.STOP_SECONDS))

    def _take_over(self, run: Run, step: Step, spot: Spot) -> bool:
        """False if the step has to start afresh."""
        if run.status in LIVE:
            return True
        self._scene.follow(run)
        if run.status not in control.RESUMABLE:
            if step.may_fail or not failure_of(run):
                return True
        # Half a command's changes are no start for it, and an old clone lacks a person's commits.
        elif not step.run and (run.status == "interrupted" or not self._scene.has_moved_past(run)):
            control.resume(self._db, run.id)
            return True
        if run.status not in ENDED:
            control.cancel(self._db, run.id)
        self._drop_clone(run)
        self._scene.marks.forget(spot.key)
        return False

    def _drop_clone(self, run: Run) -> None:
        with suppress(NeoError):  # It holds work that is nowhere else, so it stays.
            control.drop_clone(self._db, run)

    async def _start(self, step: Step, scope: Scope, spot: Spot) -> str:
        scene, own = self._scene, self._scene.brief
        order = replace(self._order(step, scope), budget_usd=await self._share(step, spot))
        role = self._role(step, spot.read_only)
        start = scene.start_for(id := os.urandom(4).hex())
        scene.marks.begin(spot.key, id)
        parent = find_run(self._db, scene.id)
        brief = Brief(order, role, start, own.settings, own.subfolder)
        queue(self._db, brief, spot.title, parent.repository_id, parent.cwd)
        return id

    def _order(self, step: Step, scope: Scope) -> Order:
        env = {name: fill(template, scope) for name, template in step.env.items()}
        for name, text in env.items():
            if len(text.encode(errors="replace")) > MAX_VARIABLE_BYTES:
                raise NeoError(f"{name} is over the limit of {MAX_VARIABLE_BYTES:,} bytes.")
        order = self._scene.brief.order
        return replace(
            order,
            agent=step.agent.lower() or COMMAND,
            goal=step.run or fill(step.prompt, scope).strip() or scope["goal"],
            criteria=tuple(map(as_text, items_of(step.criteria, scope))),
            checks=step.checks,
            against=scope["base"] if step.since_base else order.against,
            command=step.run,
            env=env,
            parent_id=self._scene.id,
            git_strategy="local",  # Only the pipeline as a whole is delivered.
            chat_id=None,
            args={},
            facts={},
        )

    def _role(self, step: Step, read_only: bool) -> Role:
        if step.run:
            return Role(COMMAND, read_only=read_only)
        role = self._scene.blueprint.roles[step.agent.lower()]
        tools = tuple(tool for tool in role.tools if not (read_only and tool in EDITING))
        return replace(role, tools=tools, read_only=read_only)

    async def _share(self, step: Step, spot: Spot) -> float | None:
        """Its cap. Under a cap for the whole, it waits for money that other steps may yet spend."""
        brief = self._scene.brief
        if step.run or (brief.order.budget_usd is None and spot.budget is None):
            return None
        wanted = min(
            brief.settings.budget.run_usd, math.inf if spot.budget is None else spot.budget
        )
        while brief.order.budget_usd is not None:
            left = brief.order.budget_usd - find_run(self._db, self._scene.id).cost_usd
            held = sum(
                max(0, read_progress(self._db, run.id).budget_usd - run.cost_usd)
                for run in self._scene.unfinished()
                if run.status != "completed" and run.agent != COMMAND
            )
            if not held or left - held >= wanted:
                return max(0, min(wanted, left))
            await asyncio.sleep(POLL_SECONDS)
            if self._scene.has_failed:
                raise asyncio.CancelledError
        return wanted

    async def _rest(self, id: str) -> Run:
        revivals = 0
        while True:
            run = find_run(self._db, id)
            # A command that was cut short may have had effects, so only a person runs it again.
            if run.status == "interrupted" and run.agent != COMMAND and revivals < MOST_REVIVALS:
                revivals += 1
                with suppress(NeoError):  # Someone else has just resumed it.
                    control.resume(self._db, id)
            elif run.status not in LIVE:
                return run
            await asyncio.sleep(POLL_SECONDS / 2)
