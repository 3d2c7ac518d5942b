"""On a node: which one it is, and whether it can be given a run."""

from importlib.metadata import version

import ray

from neo_tui.safety.sandbox.probe import probe


def own_node() -> str:
    return ray.get_runtime_context().get_node_id()


def own_version() -> str:
    return version("neo-tui")


def objection(home_version: str) -> str:
    """Why it cannot, or nothing."""
    if own_version() != home_version:
        return f"It has neo {own_version()}, and this machine has {home_version}."
    state = probe()
    return "" if state.backend else f"It has no sandbox. {state.problem}".strip()
