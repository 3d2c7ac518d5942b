"""List the agents and pipelines that a supervisor or a schedule can start, and check orders."""

from collections.abc import Iterator

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project
from neo_tui.runs.order import Order
from neo_tui.runs.pipeline.definition import ResolvedPipeline, bind_arguments
from neo_tui.runs.pipeline.registry import PipelineRegistry


def format_catalog(project: Project) -> str:
    """Describe the available agents and pipelines for the model."""
    registry = PipelineRegistry(project)
    agents = [f"{role.name}: {role.description}" for role in registry.roles.found.values()]
    pipelines = [" ".join(_describe_pipeline(each)) for each in registry.load_all()[0]]
    return "\n".join(["<agents>", *agents, "</agents>", "<pipelines>", *pipelines, "</pipelines>"])


def require_startable(project: Project, order: Order) -> None:
    """Validate an order that will start later, while its author is still there to correct it."""
    if project.git_dir is None:
        raise UsageError("A run needs a git repository, and this folder is not in one.")
    found = PipelineRegistry(project).find_agent_or_pipeline(order.agent)
    pipeline = found.main if isinstance(found, ResolvedPipeline) else None
    bind_arguments(found.name, pipeline.args if pipeline else {}, order.args)
    if not (order.goal.strip() or (pipeline and (pipeline.goal or pipeline.prepare))):
        raise UsageError(f"{found.name} needs a prompt: say what it is to do.")


def _describe_pipeline(pipeline: ResolvedPipeline) -> Iterator[str]:
    yield f"{pipeline.name}: {pipeline.main.description}"
    for name, argument in pipeline.main.args.items():
        kind = "|".join(argument.enum) or argument.type
        yield f"[{'required ' if argument.required else ''}arg {name}={kind}]"
