"""A pipeline's worker: it walks the steps, keeps its status true, and delivers the branch."""

import asyncio
from typing import Any

from neo_tui.config.errors import NeoError
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.admission import POLL_SECONDS
from neo_tui.runs.brief import read_brief
from neo_tui.runs.delivery import deliver, record_result, work_of
from neo_tui.runs.pipeline.children import Children
from neo_tui.runs.pipeline.marks import Value
from neo_tui.runs.pipeline.scene import Halt, Scene
from neo_tui.runs.pipeline.spot import Spot
from neo_tui.runs.pipeline.story import Story
from neo_tui.runs.pipeline.walk import Walk
from neo_tui.runs.records import HOLDS_UP, Status, find_run, remark, set_status, wanted_of
from neo_tui.store.database import Database, transaction


def conduct(db: Database, id: str) -> None:
    """Leaves the pipeline in a status that needs no worker."""
    asyncio.run(_Conductor(Scene(db, read_brief(db, id))).work())


class _Conductor:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._db, self._id = scene, scene.db, scene.id
        self._story, self._children = Story(scene), Children(scene)
        self._walk = Walk(scene, self._story, self._children)

    async def work(self) -> None:
        status: Status
        try:
            status, error = await self._attempt(), None
        except NeoError as failure:
            status, error = "paused" if isinstance(failure, Halt) else "failed", str(failure)
        if status != "completed":
            self._children.stop("cancelled" if status == "cancelled" else "paused")
            self._story.settle()
            if self._story.publish() or status == "failed":
                self._record((find_run(self._db, self._id).result or {}).get("values", {}))
        self._story.close()
        self._become(status, error)

    async def _attempt(self) -> Status:
        if wanted := wanted_of(self._db, self._id):
            return wanted
        brief = self._scene.brief
        criteria = "".join(f"\n- {each}" for each in brief.order.criteria)
        goal = brief.order.goal + (criteria and f"\n\nDone when:{criteria}")
        self._become("running")
        walking = asyncio.create_task(
            self._walk.pipeline(brief.role.name, goal, brief.order.args, Spot())
        )
        while not walking.done():
            await asyncio.wait([walking], timeout=POLL_SECONDS)
            if wanted := wanted_of(self._db, self._id):
                walking.cancel()
                await asyncio.gather(walking, return_exceptions=True)
                return wanted
            self._report()
        values = walking.result()
        self._scene.take_up()
        self._record(values)
        if brief.order.git_strategy != "merge":  # That has delivered each part as it went.
            remark(self._db, self._id, deliver(brief, find_run(self._db, self._id)))
            self._record(values)
        return "completed"

    def _report(self) -> None:
        if self._story.publish():
            self._record({})
        pending = list_decisions(self._db, self._id, pending=True)
        self._become("waiting" if any(each.type in HOLDS_UP for each in pending) else "running")

    def _record(self, values: Value) -> None:
        result: dict[str, Any] = {"kind": "change", "status": "completed"}
        if "findings" in values:
            result = {"kind": "findings"} | {key: values[key] for key in ("findings", "verdict")}
        result |= {"summary": values.get("summary", ""), "values": values}
        result |= {"steps": self._story.steps(), "checks": self._walk.checks}
        record_result(self._db, self._id, result | work_of(self._scene.brief.start))

    def _become(self, status: Status, error: str | None = None) -> None:
        if find_run(self._db, self._id).status != status:
            with transaction(self._db):
                set_status(self._db, self._id, status, error)
