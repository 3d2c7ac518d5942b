"""A pipeline as people see it: a checklist, and a session that tells what each step gave."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from neo_tui.agent.messages import Prompt, text_block, well_formed
from neo_tui.config.paths import Place
from neo_tui.config.wording import literal
from neo_tui.journal import entries as journal
from neo_tui.runs.pipeline.marks import Value
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.pipeline.spot import Spot
from neo_tui.runs.records import find_run, update
from neo_tui.safety.masking import masker_at
from neo_tui.session.entries import Entry, Steps, Told
from neo_tui.session.log import Deleted, Log, NotSaved
from neo_tui.session.masked_entries import masked_entry
from neo_tui.workflow.checklist import Checklist, Status, Step


class _Row(NamedTuple):
    spot: Spot
    status: Status


class Story:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._db = scene, scene.db
        self._rows: dict[tuple[int, ...], _Row] = {}
        self._shown = Checklist()
        self._log = self._open()

    def show(self, spot: Spot, status: Status) -> None:
        self._rows[spot.order] = _Row(spot, status)

    def unfold(self, spot: Spot) -> None:
        """The steps within it take its place."""
        self._rows.pop(spot.order, None)

    def tell(self, spot: Spot, value: Value) -> None:
        origin = find_run(self._db, self._scene.id).origin
        journal.note(self._db, origin, f"step.{value['status']}", spot.title, step=spot.key)
        words = value.get("error") or value.get("report") or value.get("answer") or ""
        title = f"## {'✓' if value['status'] == 'done' else '✗'} {literal(spot.title)}"
        self._append(Told(well_formed(f"{title}\n\n{words}".strip())))

    def settle(self) -> None:
        """The steps that were under way when the pipeline stopped are still to do."""
        for row in self._rows.values():
            if row.status == "running":
                self.show(row.spot, "pending")

    def publish(self) -> bool:
        """Whether anything had changed."""
        checklist = Checklist(tuple(Step(row.spot.title, row.status) for row in self._in_order()))
        if changed := checklist != self._shown:
            self._shown = checklist
            self._append(Steps(checklist))
            done = f"{checklist.done}/{sum(step.status != 'skipped' for step in checklist.steps)}"
            update(self._db, self._scene.id, step=checklist.progress or done)
        return changed

    def steps(self) -> list[dict[str, Any]]:
        runs = self._scene.marks.runs()
        return [
            {"text": row.spot.title, "status": row.status, "run": runs.get(row.spot.key)}
            for row in self._in_order()
        ]

    def close(self) -> None:
        self._log.close()

    def _in_order(self) -> list[_Row]:
        return [self._rows[order] for order in sorted(self._rows)]

    def _open(self) -> Log:
        run, brief = find_run(self._db, self._scene.id), self._scene.brief
        place = Place.at(Path(run.cwd) if Path(run.cwd).is_dir() else brief.start.git.folder)
        with suppress(Deleted):
            if run.session_id:
                return Log.reopen(self._db, place, run.session_id, "run")
        log, goal = Log(self._db, place, brief.settings.model, "run"), well_formed(brief.order.goal)
        log.append([Prompt([text_block(goal)], goal)])
        update(self._db, run.id, session_id=log.id)
        return log

    def _append(self, entry: Entry) -> None:
        with suppress(NotSaved):  # It is saved with the next one.
            self._log.append([masked_entry(masker_at(None), entry)])
