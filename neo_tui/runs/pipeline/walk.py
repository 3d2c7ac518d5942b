"""Walk a pipeline's steps. After a crash the walk starts again at the top: a step that had ended
gives its saved value at once, so the same turns are taken and nothing is done twice."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.wording import one_line
from neo_tui.runs.pipeline.arguments import bind
from neo_tui.runs.pipeline.asking import ask
from neo_tui.runs.pipeline.children import Children
from neo_tui.runs.pipeline.definition import MOST_ITEMS, Repeat, Step
from neo_tui.runs.pipeline.marks import Value
from neo_tui.runs.pipeline.results import value_of_pipeline
from neo_tui.runs.pipeline.scene import Halt, Scene
from neo_tui.runs.pipeline.spot import Spot
from neo_tui.runs.pipeline.story import Story
from neo_tui.runs.pipeline.values import Scope, as_text, evaluate, fill, value_of
from neo_tui.runs.ran import CUT, KEPT_OUTPUT

MOST_PERFORMED = 1_000  # steps, with every round and item counted
TITLE_LENGTH = 60
_DONE = {"status": "done"}


class Walk:
    def __init__(self, scene: Scene, story: Story, children: Children) -> None:
        self._scene, self._story, self._children = scene, story, children
        self._ended: dict[tuple[int, ...], Value] = {}

    @property
    def checks(self) -> list[Any]:
        """The latest outcome of each command that was run."""
        ran = (check for value in self._values() for check in value.get("checks", ()))
        return list({check["command"]: check for check in ran}.values())

    async def pipeline(self, name: str, goal: str, args: Mapping[str, str], spot: Spot) -> Value:
        pipeline, brief = self._scene.blueprint.pipelines[name], self._scene.brief
        if not (began := self._scene.marks.value(key := f"{spot.key}@base")):
            self._scene.marks.end(key, began := {"base": brief.start.tip()})
        scope = began | {"goal": goal, "branch": brief.start.branch, "facts": brief.order.facts}
        scope |= {"args": bind(name, pipeline.args, args), "steps": {}}
        ended = await self._group(pipeline.steps, scope, spot)
        told = [value for value in self._values(spot) if "summary" in value]
        told.sort(
            key=lambda value: "exit_status" not in value
        )  # An agent says more than a command.
        summaries = [value["summary"] for value in told]
        return value_of_pipeline(pipeline, scope | {"steps": ended}, "".join(summaries[-1:]))

    def _values(self, spot: Spot = Spot()) -> list[Value]:  # noqa: B008
        orders = (order for order in sorted(self._ended) if order[: len(spot.order)] == spot.order)
        return [self._ended[order] for order in orders]

    async def _group(self, steps: Mapping[str, Step], scope: Scope, spot: Spot) -> Value:
        """Each step starts once those that it needs have ended, and sees only their values."""

        async def in_turn(name: str, step: Step, own: Spot) -> Value:
            seen: Value = {}
            for need in step.needs or ():
                seen |= await tasks[need]
            value = await self._step(name, step, {**scope, "steps": scope["steps"] | seen}, own)
            return seen | {name: value}

        self._story.unfold(spot)
        tasks: dict[str, asyncio.Task[Value]] = {}
        for position, (name, step) in enumerate(steps.items()):
            own = spot.within(name, position).narrowed(step)
            self._story.show(_titled(own, name, step, scope), "pending")
            tasks[name] = asyncio.create_task(in_turn(name, step, own))
        endings = await asyncio.gather(*tasks.values(), return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending
        return {name: task.result()[name] for name, task in tasks.items()}

    async def _step(self, name: str, step: Step, scope: Scope, spot: Spot) -> Value:
        try:
            if step.when and not evaluate(step.when, scope):
                self._story.show(_titled(spot, name, step, scope), "skipped")
                return {"status": "skipped"}
            if step.repeat:
                return await self._repeat(name, step, step.repeat, scope, spot)
            if step.for_each:
                return await self._for_each(name, step, scope, spot)
            return await self._once(name, step, scope, spot)
        except Exception:
            self._scene.has_failed = True
            raise

    async def _repeat(
        self, name: str, step: Step, repeat: Repeat, scope: Scope, spot: Spot
    ) -> Value:
        self._story.unfold(spot)
        for number in range(1, repeat.at_most + 1):
            scope, own = (
                {**scope, "round": number},
                replace(spot.within(number, number), round=number),
            )
            value = await self._once(name, step, scope, own) | {"rounds": number}
            inner = {each: value[each] for each in step.steps}
            scope["steps"] = scope["steps"] | {name: value} | inner
            if evaluate(repeat.until, scope):
                break
        return value

    async def _for_each(self, name: str, step: Step, scope: Scope, spot: Spot) -> Value:
        items = evaluate(step.for_each, scope) or []
        if isinstance(items, str):
            if items.startswith(CUT):
                raise NeoError(
                    f"`{step.for_each}` is over {KEPT_OUTPUT:,} characters, so it was cut."
                )
            items = [line.strip() for line in items.splitlines() if line.strip()]
        if not isinstance(items, list) or len(items) > MOST_ITEMS:
            raise NeoError(f"`{step.for_each}` must be a list of at most {MOST_ITEMS} items.")
        turns = []
        for number, item in enumerate(items, 1):
            is_task = isinstance(item, dict)
            lead = one_line(as_text(item.get("title") if is_task else item), TITLE_LENGTH)
            own = replace(spot.within(number, number), lead=(*spot.lead, lead))
            turns.append(({**scope, "item": item | {"number": number} if is_task else item}, own))
            self._story.unfold(spot)
            self._story.show(own.titled(lead), "pending")
        if not turns:
            self._story.show(_titled(spot, name, step, scope), "skipped")
        return {"items": [await self._once("", step, *turn) for turn in turns]} | _DONE

    async def _once(self, name: str, step: Step, scope: Scope, spot: Spot) -> Value:
        if step.steps:
            return await self._group(step.steps, scope, spot) | _DONE
        if step.pipeline:
            args = {key: fill(template, scope) for key, template in step.given.items()}
            goal = fill(step.prompt, scope).strip() or scope["goal"]
            return await self.pipeline(step.pipeline.lower(), goal, args, spot)
        spot = _titled(spot, name, step, scope)
        try:
            value = self._scene.marks.value(spot.key) or await self._perform(step, scope, spot)
        except Exception as error:
            self._story.show(spot, "pending" if isinstance(error, Halt) else "failed")
            raise
        self._story.show(spot, value["status"])
        self._ended[spot.order] = value
        if value["status"] == "failed" and not step.may_fail:
            raise NeoError(f"{spot.title}: {value['error']}")
        return value

    async def _perform(self, step: Step, scope: Scope, spot: Spot) -> Value:
        scene = self._scene
        if scene.has_failed:
            raise asyncio.CancelledError
        if len(scene.marks) >= MOST_PERFORMED:
            raise NeoError(f"A pipeline can take at most {MOST_PERFORMED:,} steps.")
        self._story.show(spot, "running")
        if step.action:
            action = import_module(f"neo_tui.runs.pipeline.actions.{step.action}")
            given = {key: value_of(template, scope) for key, template in step.given.items()}
            value: Value = _DONE | await action.perform(scene, **given)
        elif step.approval or step.question:
            value = await ask(scene, step, scope, spot.key)
        else:
            value = await self._children.perform(step, scope, spot)
        if value["status"] != "failed" or step.may_fail:
            scene.marks.end(spot.key, value)
        self._story.tell(spot, value)
        return value


def _titled(spot: Spot, name: str, step: Step, scope: Scope) -> Spot:
    # The title of a for-each is the whole's. Each of its items has its own.
    title = fill(step.title, scope) if name else ""
    plain = name.replace("-", " ").replace("_", " ").capitalize()
    return spot.titled(one_line(title or plain, TITLE_LENGTH))
