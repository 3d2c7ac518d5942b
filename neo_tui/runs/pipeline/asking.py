"""The steps that wait for a person: an approval, or a question."""

import asyncio

from neo_tui.config.errors import NeoError
from neo_tui.journal.decisions import Decision, Option, create_decision, find_decision, mark_used
from neo_tui.runs.admission import POLL_SECONDS
from neo_tui.runs.pipeline.definition import Step
from neo_tui.runs.pipeline.marks import Value
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.pipeline.values import Scope, fill
from neo_tui.runs.records import find_run
from neo_tui.store.database import transaction

EXPIRES_IN = 7 * 86_400


async def ask(scene: Scene, step: Step, scope: Scope, key: str) -> Value:
    id = scene.marks.handle(key)
    if id is None or _was_withdrawn(find_decision(scene.db, id)):
        id = _raise(scene, step, scope, key).id
    while (decision := find_decision(scene.db, id)).status == "pending":
        if scene.has_failed:
            raise asyncio.CancelledError
        await asyncio.sleep(POLL_SECONDS)
    mark_used(scene.db, id)
    if decision.given and (step.question or decision.given == "yes"):
        return {"status": "done", "answer": decision.given}
    scene.marks.forget(key)
    if decision.given is None and not step.may_fail:
        raise NeoError(f"Nobody answered in time: {decision.question}")
    return {"status": "failed", "error": f"You said no: {decision.question}"}


def _was_withdrawn(decision: Decision) -> bool:
    return decision.used and decision.given is None


def _raise(scene: Scene, step: Step, scope: Scope, key: str) -> Decision:
    with transaction(scene.db):
        decision = create_decision(
            scene.db,
            find_run(scene.db, scene.id).origin,
            fill(step.approval or step.question, scope).strip() or "Go on?",
            (Option("yes", "Yes"), Option("no", "No")) if step.approval else (),
            type="run.approval" if step.approval else "run.question",
            context=fill(step.details, scope).strip(),
            expires_in=EXPIRES_IN,
        )
        scene.marks.begin(key, decision.id)
    return decision
