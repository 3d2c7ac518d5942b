"""What a pipeline's steps share: its records, and its one branch."""

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.runs.brief import Brief, read_brief
from neo_tui.runs.clone.home import place
from neo_tui.runs.clone.start import Start, look_up_branch
from neo_tui.runs.clone.trees import descends
from neo_tui.runs.pipeline.marks import Marks
from neo_tui.runs.records import Run, remark, steps_of
from neo_tui.store.database import Database


class Halt(NeoError):
    """A step's run was paused, so the pipeline pauses too."""


class Scene:
    def __init__(self, db: Database, brief: Brief) -> None:
        self.db, self.brief, self.id = db, brief, brief.start.run_id
        assert brief.blueprint
        self.blueprint = brief.blueprint
        self.marks = Marks(db, self.id)
        self.has_failed = False  # Steps under way may end, but no other starts.

    def unfinished(self) -> list[Run]:
        """The runs of the steps that have begun, and whose end has not been taken in."""
        ids = self.marks.unfinished()
        return [run for run in steps_of(self.db, self.id) if run.id in ids]

    def start_for(self, id: str) -> Start:
        """Where a step's run starts. It moves the branch on the same terms as the pipeline."""
        self.take_up()
        start = self.brief.start
        own = replace(start, run_id=id, base=start.tip(), notes=())
        start.git.run("update-ref", own.ref("base"), own.base)
        if placed := start.refs().get("placed"):
            start.git.run("update-ref", own.ref("placed"), placed)
        return own

    def follow(self, step: Run) -> None:
        """Make a step's work the pipeline's."""
        refs = read_brief(self.db, step.id).start.refs()
        if "tip" in refs:
            self.move_to(refs["tip"], refs.get("placed"))

    def added_by_hand(self) -> str | None:
        """The branch's commit, if someone has put it on top of the pipeline's work."""
        start, tip = self.brief.start, self.brief.start.tip()
        commit = look_up_branch(start.git, start.branch).commit
        return commit if commit and commit != tip and descends(start.git, commit, tip) else None

    def has_moved_past(self, step: Run) -> bool:
        own = read_brief(self.db, step.id).start.tip()
        return own != (self.added_by_hand() or self.brief.start.tip())

    def take_up(self) -> None:
        """Go on from what a person has added, unless a step is writing: then it may be that."""
        if not any(run.branch for run in self.unfinished()):
            self._adopt_additions()

    def catch_up(self) -> None:
        """Its steps go on, and may end, while it has no worker."""
        for run in self.unfinished():
            self.follow(run)
        self._adopt_additions()

    def _adopt_additions(self) -> None:
        if not self.brief.role.read_only and (commit := self.added_by_hand()):
            self.move_to(commit, commit)

    def move_to(self, tip: str, placed: str | None = None) -> None:
        """`placed` is where the branch is known to have been put."""
        start = self.brief.start
        start.git.run("update-ref", "--create-reflog", start.ref("tip"), tip)
        if placed:
            start.git.run("update-ref", start.ref("placed"), placed)
        if not self.added_by_hand() and (why := place(start, tip, start.refs().get("placed"))):
            words = f"{start.branch} was left alone, as {why}. The work is at {start.ref('tip')}."
            remark(self.db, self.id, words)
