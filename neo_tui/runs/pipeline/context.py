"""What a pipeline's steps share: its records, and its one branch."""

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.runs.clone.start import StartPoint, look_up_branch
from neo_tui.runs.clone.sync import move_branch
from neo_tui.runs.clone.trees import is_descendant
from neo_tui.runs.pipeline.state import StepStore
from neo_tui.runs.spec import RunSpec, read_spec
from neo_tui.runs.store import Run, add_run_notes, list_step_runs
from neo_tui.store.database import Database


class StepPaused(NeoError):
    """A step's run was paused, so the pipeline pauses too."""


class PipelineContext:
    def __init__(self, db: Database, spec: RunSpec) -> None:
        self.db, self.spec, self.id = db, spec, spec.start.run_id
        assert spec.blueprint
        self.blueprint = spec.blueprint
        self.step_store = StepStore(db, self.id)
        self.has_failed = False  # Steps under way may end, but no other starts.

    def unfinished_runs(self) -> list[Run]:
        """List the runs of the steps that have begun, and have no saved output yet."""
        ids = self.step_store.unfinished()
        return [run for run in list_step_runs(self.db, self.id) if run.id in ids]

    def create_start_point(self, id: str) -> StartPoint:
        """Create a step's start point. Its run moves the branch under the pipeline's rules."""
        self.adopt_manual_commits_if_idle()
        start = self.spec.start
        own = replace(start, run_id=id, base=start.tip(), notes=())
        start.git.run("update-ref", own.ref("base"), own.base)
        if placed := start.refs().get("placed"):
            start.git.run("update-ref", own.ref("placed"), placed)
        return own

    def adopt_step_commits(self, step: Run) -> None:
        """Move the pipeline's tip to a step's newest commit."""
        refs = read_spec(self.db, step.id).start.refs()
        if "tip" in refs:
            self.move_tip(refs["tip"], refs.get("placed"))

    def find_manual_commit(self) -> str | None:
        """Return the branch's commit, if someone has added it on top of the pipeline's work."""
        start, tip = self.spec.start, self.spec.start.tip()
        commit = look_up_branch(start.git, start.branch).commit
        return (
            commit if commit and commit != tip and is_descendant(start.git, commit, tip) else None
        )

    def has_moved_past(self, step: Run) -> bool:
        own = read_spec(self.db, step.id).start.tip()
        return own != (self.find_manual_commit() or self.spec.start.tip())

    def adopt_manual_commits_if_idle(self) -> None:
        """Adopt the user's commits, unless a step is writing: then they may be that step's."""
        if not any(run.branch for run in self.unfinished_runs()):
            self._adopt_manual_commits()

    def sync_branch(self) -> None:
        """Adopt new commits, since steps go on, and may end, while the pipeline has no worker."""
        for run in self.unfinished_runs():
            self.adopt_step_commits(run)
        self._adopt_manual_commits()

    def _adopt_manual_commits(self) -> None:
        if not self.spec.role.read_only and (commit := self.find_manual_commit()):
            self.move_tip(commit, commit)

    def move_tip(self, tip: str, placed: str | None = None) -> None:
        """Move the pipeline's tip and branch.

        `placed` is where the branch is known to have been put.
        """
        start = self.spec.start
        start.git.run("update-ref", "--create-reflog", start.ref("tip"), tip)
        if placed:
            start.git.run("update-ref", start.ref("placed"), placed)
        if not self.find_manual_commit() and (
            why := move_branch(start, tip, start.refs().get("placed"))
        ):
            words = f"{start.branch} was left alone, as {why}. The work is at {start.ref('tip')}."
            add_run_notes(self.db, self.id, words)
