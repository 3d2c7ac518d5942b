"""On a node: which one it is, and whether it can be given a run."""

from importlib.metadata import version

import ray

from neo_tui.safety.sandbox.probe import probe


def current_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def neo_version() -> str:
    return version("neo-tui")


def find_node_problem(home_version: str) -> str:
    """Why it cannot, or nothing."""
    if neo_version() != home_version:
        return f"It has neo {neo_version()}, and this machine has {home_version}."
    state = probe()
    return "" if state.backend else f"It has no sandbox. {state.problem}".strip()
