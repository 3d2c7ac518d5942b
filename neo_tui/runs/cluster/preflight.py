"""Checks that run on a node: which node it is, and whether it can take a run."""

from importlib.metadata import version

import ray

from neo_tui.safety.sandbox.probe import probe


def current_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def neo_version() -> str:
    return version("neo-tui")


def find_node_problem(client_version: str) -> str:
    """Return why this node cannot take a run, or ""."""
    if neo_version() != client_version:
        return f"It has neo {neo_version()}, and this machine has {client_version}."
    state = probe()
    return "" if state.backend else f"It has no sandbox. {state.problem}".strip()
