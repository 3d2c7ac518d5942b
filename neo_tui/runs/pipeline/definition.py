"""What a pipeline's file says, and the whole that is frozen when one is dispatched."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from neo_tui.role.definitions import Role, Source

KINDS = ("agent", "run", "approval", "question", "pipeline", "steps", "action")
MOST_ITEMS = 100  # of a for-each


class Argument(Struct, frozen=True, omit_defaults=True):
    description: str = ""
    type: Literal["text", "integer", "number", "boolean"] = "text"
    required: bool = False
    default: str | None = None
    enum: tuple[str, ...] = ()


class Repeat(Struct, frozen=True):
    until: str
    at_most: Annotated[int, Meta(ge=1, le=20)]


class Step(Struct, frozen=True, omit_defaults=True):
    """It has one of the `KINDS`. Once it is checked, `needs` and `read_only` are always set."""

    agent: str = ""
    run: str = ""
    approval: str = ""
    question: str = ""
    pipeline: str = ""
    steps: dict[str, "Step"] = field(default_factory=dict)
    action: str = ""

    title: str = ""
    needs: tuple[str, ...] | None = None  # None: the step before it
    when: str = ""
    repeat: Repeat | None = None
    for_each: str = ""
    may_fail: bool = False
    read_only: bool | None = None
    budget: Annotated[float, Meta(ge=0, le=1_000_000)] | None = None

    prompt: str = ""
    criteria: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    since_base: bool = False  # Its `changes` shows the pipeline's commits, and nothing else.
    env: dict[str, str] = field(default_factory=dict)
    details: str = ""
    given: dict[str, str] = field(default_factory=dict, name="with")

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind))


class Pipeline(Struct, frozen=True, omit_defaults=True):
    description: str = ""
    goal: str = ""  # for when none is given
    args: dict[str, Argument] = field(default_factory=dict)
    prepare: str = ""
    merges: bool = False  # it takes `--git-strategy merge`
    steps: dict[str, Step] = field(default_factory=dict)
    result: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def read_only(self) -> bool:
        return all(step.read_only for step in self.steps.values())


class Blueprint(Struct, frozen=True):
    """A checked pipeline with all that it names, so that no later edit changes one under way."""

    name: str
    source: Source
    pipelines: dict[str, Pipeline]
    roles: dict[str, Role]
    needs_trust: dict[str, list[str]]  # as settings: what a repository's files would do

    @property
    def main(self) -> Pipeline:
        return self.pipelines[self.name]

    @property
    def as_role(self) -> Role:
        """For whatever asks only what is started, and whether that writes."""
        main = self.main
        return Role(self.name, main.description, read_only=main.read_only, source=self.source)
