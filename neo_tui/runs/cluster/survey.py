"""Look at each node of the cluster, as a run would."""

from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from neo_tui.config.errors import NeoError
from neo_tui.config.settings import ClusterSettings
from neo_tui.runs.cluster.connection import Node, connected, hands_on, live_nodes
from neo_tui.runs.cluster.fitness import objection, own_version
from neo_tui.tools.workspace import WorkspaceLost

PATIENCE = 30  # seconds, for each node
AT_ONCE = 16


def survey(settings: ClusterSettings) -> list[tuple[Node, str]]:
    """Each node, with why it would be refused, if it is large enough to be tried at all."""
    try:
        return _survey(settings)
    except WorkspaceLost as loss:
        raise NeoError(f"The cluster's head stopped answering: {loss}.") from None


def _survey(settings: ClusterSettings) -> list[tuple[Node, str]]:
    with connected(settings), ThreadPoolExecutor(AT_ONCE) as threads:
        nodes = sorted(live_nodes(), key=lambda node: node.name)
        found = threads.map(lambda n: _objection(n) if n.room_for(settings) else "", nodes)
        return list(zip(nodes, found, strict=True))


def _objection(node: Node) -> str:
    deadline = monotonic() + PATIENCE

    def give_up_in_time() -> None:
        if monotonic() > deadline:
            raise WorkspaceLost(f"no answer in {PATIENCE} seconds")

    with hands_on(node) as link:
        link.on_wait = give_up_in_time
        try:
            return link.look(objection, own_version())
        except WorkspaceLost as loss:
            return f"neo did not start there: {loss}"
