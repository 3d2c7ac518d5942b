"""Talk to Ray: connect as its client, list and check the nodes, and have it place an actor.

A client needs only a way to the head's port. A driver would have to be a node itself, on which the
cluster could then start anything.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

# Ray reads these as it loads.
os.environ |= {
    # Under `uv run` Ray would upload the working directory, which holds a worker's database.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Or a call made after the head is lost would start a cluster here, with our environment.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_CLIENT_INITIAL_CONNECTION_TIMEOUT_S": "2",
    "RAY_CLIENT_MAX_CONNECTION_TIMEOUT_S": "2",
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # A child is always another program.
    "GRPC_VERBOSITY": "NONE",
}

import ray
from ray.exceptions import AuthenticationError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from neo_tui.config.errors import NeoError
from neo_tui.config.settings import ClusterSettings
from neo_tui.runs.cluster.actor import NodeActor, find_node_problem, neo_version
from neo_tui.runs.cluster.address import require_cluster
from neo_tui.runs.cluster.rpc import POLL_SECONDS, RpcClient, describe_ray_error
from neo_tui.store.locks import FileLock, LockHeld
from neo_tui.tools.workspace import WorkspaceLost

GB = 2**30
CONNECT_TIMEOUT = 120  # seconds, for a head that has answered
CONNECT_ATTEMPTS = 3
MAX_CONCURRENT_CONNECTS = 2
NODE_TIMEOUT = 30  # seconds, for each node
MAX_CONCURRENT_CHECKS = 16


class ClusterNode(NamedTuple):
    id: str
    name: str
    cpus: float
    memory_gb: float

    def capacity(self, settings: ClusterSettings) -> int:
        """Return how many runs fit on the node when it is idle."""
        return int(round(min(self.cpus / settings.cpus, self.memory_gb / settings.memory_gb), 6))


@contextmanager
def connect_to_cluster(
    settings: ClusterSettings, on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    address = require_cluster(settings)
    logging.getLogger("ray").disabled = True
    outcome = Future[None]()
    with closing(_acquire_connect_lock(on_wait)):
        # Ray sets no limit on this wait, and on the main thread it would take over SIGTERM.
        threading.Thread(target=_connect, args=(address, outcome), daemon=True).start()
        deadline = time.monotonic() + CONNECT_TIMEOUT
        while not wait([outcome], POLL_SECONDS).done and time.monotonic() < deadline:
            on_wait()
    if not outcome.done():
        raise NeoError(
            f"The cluster at {address} accepted no connection within {CONNECT_TIMEOUT} seconds. "
            "Its head is overloaded, or serves as many clients as "
            "RAY_CLIENT_SERVER_MAX_THREADS allows."
        )
    try:
        outcome.result()
    except AuthenticationError:
        raise NeoError(
            f"The cluster at {address} wants its token. Set RAY_AUTH_MODE=token, and put the "
            "token in ~/.ray/auth_token or RAY_AUTH_TOKEN."
        ) from None
    except ConnectionAbortedError as error:
        raise NeoError(
            f"The head at {address} could not serve neo: {describe_ray_error(error)}."
        ) from None
    except Exception as error:
        raise NeoError(
            f"Cannot use the cluster at {address}: {describe_ray_error(error)}. "
            "That must be the port of Ray's client server, "
            "with the same versions of Ray and Python as here."
        ) from None
    try:
        yield
    finally:
        _disconnect()


def list_live_nodes() -> list[ClusterNode]:
    def described(node: dict[str, Any]) -> ClusterNode:
        has = node["Resources"]
        return ClusterNode(
            node["NodeID"], node["NodeName"], has.get("CPU", 0), has.get("memory", 0) / GB
        )

    with _translate_ray_errors():
        every = ray.nodes()  # type: ignore[no-untyped-call]
    return [described(node) for node in every if node["Alive"]]


@contextmanager
def start_run_actor(
    run_id: str, settings: ClusterSettings, prefer: str | None, avoid: Collection[str]
) -> Iterator[RpcClient]:
    """Start a run's actor, and yield its client. The first call waits until a node has room."""
    # A killed worker's actor lives on for a while, as the head waits for that worker to return.
    with _translate_ray_errors(), suppress(ValueError):
        ray.kill(ray.get_actor(run_id))
    where: dict[str, Any] = {"scheduling_strategy": "SPREAD"}
    if avoid:
        where["label_selector"] = {"ray.io/node-id": f"!in({','.join(avoid)})"}
    elif prefer:
        where["scheduling_strategy"] = NodeAffinitySchedulingStrategy(prefer, soft=True)
    memory = int(settings.memory_gb * GB)
    with _start_actor(name=run_id, num_cpus=settings.cpus, memory=memory, **where) as rpc:
        yield rpc


def _acquire_connect_lock(on_wait: Callable[[], None]) -> FileLock:
    """Limit concurrent connects.

    The head starts a process for each client, and gives up on those that start slowly under load.
    """
    while True:
        for slot in range(MAX_CONCURRENT_CONNECTS):
            with suppress(LockHeld):
                return FileLock(f"cluster-door-{slot}", "")
        on_wait()
        time.sleep(POLL_SECONDS)


def _connect(address: str, outcome: Future[None]) -> None:
    """Connect, and retry if the head gives up, since other people's clients may overload it."""
    for tries_left in reversed(range(CONNECT_ATTEMPTS)):
        try:
            ray.init(address, namespace="neo", log_to_driver=False, logging_level=logging.CRITICAL)
            return outcome.set_result(None)
        except Exception as error:
            _disconnect()
            if not (tries_left and isinstance(error, ConnectionAbortedError)):
                return outcome.set_exception(error)


def _disconnect() -> None:
    with suppress(Exception):  # The head may be gone.
        ray.shutdown()


@contextmanager
def _start_actor(**options: Any) -> Iterator[RpcClient]:
    with _translate_ray_errors():
        actor: Any = ray.remote(NodeActor).options(enable_task_events=False, **options).remote()
    try:
        yield RpcClient(actor)
    finally:
        with suppress(Exception):  # The head may be gone.
            ray.kill(actor)


@contextmanager
def _translate_ray_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Once the head is gone, Ray raises errors of many kinds.
        raise WorkspaceLost(describe_ray_error(error)) from None


def check_nodes(settings: ClusterSettings) -> list[tuple[ClusterNode, str]]:
    """Return each node with the reason why it would be refused, or "".

    Nodes that are too small for a run are not checked.
    """
    try:
        with connect_to_cluster(settings), ThreadPoolExecutor(MAX_CONCURRENT_CHECKS) as threads:
            nodes = sorted(list_live_nodes(), key=lambda node: node.name)
            found = threads.map(lambda n: _check_node(n) if n.capacity(settings) else "", nodes)
            return list(zip(nodes, found, strict=True))
    except WorkspaceLost as loss:
        raise NeoError(f"The cluster's head stopped answering: {loss}.") from None


def _check_node(node: ClusterNode) -> str:
    deadline = time.monotonic() + NODE_TIMEOUT

    def give_up_in_time() -> None:
        if time.monotonic() > deadline:
            raise WorkspaceLost(f"no answer in {NODE_TIMEOUT} seconds")

    here = NodeAffinitySchedulingStrategy(node.id, soft=False)
    with _start_actor(num_cpus=0, scheduling_strategy=here) as rpc:
        rpc.on_wait = give_up_in_time
        try:
            return rpc.call_blocking(find_node_problem, neo_version())
        except WorkspaceLost as loss:
            return f"neo did not start there: {loss}"
