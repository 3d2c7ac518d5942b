"""What a pipeline's steps share: its records, and its one branch."""

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.runs.brief import Brief
from neo_tui.runs.clone.home import place
from neo_tui.runs.clone.start import Start, look_up_branch
from neo_tui.runs.clone.trees import descends
from neo_tui.runs.pipeline.marks import Marks
from neo_tui.runs.records import remark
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

    def start_for(self, id: str, writes: bool) -> Start:
        """Where a step's run starts. A writer takes up what a person has added to the branch."""
        start, tip = self.brief.start, self.brief.start.tip()
        placed = look_up_branch(start.git, start.branch).commit
        if writes and placed and placed != tip and descends(start.git, placed, tip):
            self.move_to(tip := placed)
        own = replace(start, run_id=id, origin=tip, base=tip, continues=bool(placed), notes=())
        start.git.run("update-ref", own.ref("base"), tip)
        return own

    def follow(self, step: Start) -> None:
        """Make a step's work the pipeline's."""
        refs = step.refs()
        if "tip" in refs:
            self.move_to(refs["tip"], refs.get("placed"))

    def move_to(self, tip: str, placed: str | None = None) -> None:
        """`placed` is where a step has put the branch."""
        start = self.brief.start
        start.git.run("update-ref", "--create-reflog", start.ref("tip"), tip)
        if why := place(start, tip, placed or start.refs().get("placed")):
            words = f"{start.branch} was left alone, as {why}. The work is at {start.ref('tip')}."
            remark(self.db, self.id, words)
