"""The `workflow` tool: the model sets the checklist."""

from collections.abc import Callable
from dataclasses import dataclass

from neo_tui.tools.tool import Arguments, Output, Permit, Tool
from neo_tui.workflow.checklist import Checklist, ChecklistStep


class WorkflowArguments(Arguments, frozen=True):
    items: tuple[ChecklistStep, ...]


@dataclass(frozen=True)
class WorkflowTool(Tool[WorkflowArguments]):
    """Set the user's whole checklist, with one item running. For work of three or more steps."""

    name = "workflow"
    arguments = WorkflowArguments

    show: Callable[[Checklist], object]

    async def run(self, args: WorkflowArguments, permit: Permit) -> Output:
        checklist = Checklist(args.items)
        self.show(checklist)
        summary = f"{checklist.done}/{len(checklist.steps)} done"
        return Output(f"Checklist set: {summary}.", summary)
