"""Look at each node of the cluster, as a run would."""

from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from neo_tui.config.errors import NeoError
from neo_tui.config.settings import ClusterSettings
from neo_tui.runs.cluster.actor import find_node_problem, neo_version
from neo_tui.runs.cluster.connection import (
    ClusterNode,
    connect_to_cluster,
    list_live_nodes,
    start_probe_actor,
)
from neo_tui.tools.workspace import WorkspaceLost

NODE_TIMEOUT = 30  # seconds, for each node
MAX_CONCURRENT_CHECKS = 16


def check_nodes(settings: ClusterSettings) -> list[tuple[ClusterNode, str]]:
    """Return each node with the reason why it would be refused, or "".

    Nodes that are too small for a run are not checked.
    """
    try:
        return _check_nodes(settings)
    except WorkspaceLost as loss:
        raise NeoError(f"The cluster's head stopped answering: {loss}.") from None


def _check_nodes(settings: ClusterSettings) -> list[tuple[ClusterNode, str]]:
    with connect_to_cluster(settings), ThreadPoolExecutor(MAX_CONCURRENT_CHECKS) as threads:
        nodes = sorted(list_live_nodes(), key=lambda node: node.name)
        found = threads.map(lambda n: _check_node(n) if n.capacity(settings) else "", nodes)
        return list(zip(nodes, found, strict=True))


def _check_node(node: ClusterNode) -> str:
    deadline = monotonic() + NODE_TIMEOUT

    def give_up_in_time() -> None:
        if monotonic() > deadline:
            raise WorkspaceLost(f"no answer in {NODE_TIMEOUT} seconds")

    with start_probe_actor(node) as rpc:
        rpc.on_wait = give_up_in_time
        try:
            return rpc.call_blocking(find_node_problem, neo_version())
        except WorkspaceLost as loss:
            return f"neo did not start there: {loss}"
