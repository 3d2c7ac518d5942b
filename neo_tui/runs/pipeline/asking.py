"""The steps that wait for a person: an approval, or a question."""

import asyncio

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
    if id is None or _is_spent(find_decision(scene.db, id), step):
        id = _raise(scene, step, scope, key).id
    while (decision := find_decision(scene.db, id)).status == "pending":
        if scene.has_failed:
            raise asyncio.CancelledError
        await asyncio.sleep(POLL_SECONDS)
    mark_used(scene.db, id)
    if _agrees(decision, step):
        return {"status": "done", "answer": decision.given}
    outcome = "You said no" if decision.given else "Nobody answered in time"
    return {"status": "failed", "error": f"{outcome}: {decision.question}"}


def _agrees(decision: Decision, step: Step) -> bool:
    return bool(decision.given and step.question) or decision.given == "yes"


def _is_spent(decision: Decision, step: Step) -> bool:
    """It was withdrawn, or it has stopped the pipeline before. So it is put again."""
    return decision.used and not (_agrees(decision, step) or (decision.given and step.may_fail))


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
