"""The Ray actor on a node, which executes the calls of one run's `RpcClient`, and the checks
of whether that node can take a run.

It imports nothing heavy, since the head imports it too.
"""

import asyncio
import pickle
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class PermissionQuery(NamedTuple):
    """A command's request for permission, sent from the node to the run's worker."""

    ticket: int
    approver: int
    about: object  # None: the command has ended, and no longer asks


_remote_objects: dict[object, Any] = {}
_queries: asyncio.Queue[PermissionQuery] = asyncio.Queue()
_answers: dict[int, asyncio.Future[bool]] = {}
_tickets = count()


class NodeActor:
    def __init__(self) -> None:
        self._tasks: dict[int, asyncio.Task[object]] = {}
        self._cancelled: set[int] = set()

    async def perform(self, number: int, request: bytes) -> bytes:
        """Execute a pickled call. It never raises, so any error from Ray means a lost node."""
        task = self._tasks[number] = asyncio.create_task(_execute_request(request))
        if number in self._cancelled:  # Ray may hand calls over in any order.
            task.cancel()
        try:
            return pickle.dumps((await task, None))
        except (Exception, asyncio.CancelledError) as error:
            return _pickle_error(error)
        finally:
            del self._tasks[number]

    async def cancel(self, number: int) -> None:
        self._cancelled.add(number)
        if task := self._tasks.get(number):
            task.cancel()


def remote_object(key: object, make: Callable[[], T] | None = None) -> T:
    """Return the node's counterpart of an object in the worker. It is kept between calls."""
    if make and key not in _remote_objects:
        _remote_objects[key] = make()
    found: T = _remote_objects[key]
    return found


async def ask_client(approver: int, about: object) -> bool:
    ticket = next(_tickets)
    _answers[ticket] = asyncio.get_running_loop().create_future()
    _queries.put_nowait(PermissionQuery(ticket, approver, about))
    try:
        return await _answers[ticket]
    finally:
        if _answers.pop(ticket).cancelled():
            _queries.put_nowait(PermissionQuery(ticket, approver, None))


async def next_query() -> PermissionQuery:
    return await _queries.get()


async def answer_query(ticket: int, yes: bool) -> None:
    if (waiting := _answers.get(ticket)) and not waiting.done():
        waiting.set_result(yes)


async def _execute_request(request: bytes) -> object:
    work, args = pickle.loads(request)
    return await work(*args)


def _pickle_error(error: BaseException) -> bytes:
    try:
        pickle.loads(reply := pickle.dumps((None, error)))
    except Exception:  # Not every exception survives pickling.
        return pickle.dumps((None, RuntimeError(repr(error))))
    return reply


def current_node_id() -> str:
    import ray

    return ray.get_runtime_context().get_node_id()


def neo_version() -> str:
    return version("neo-tui")


def find_node_problem(client_version: str) -> str:
    """Return why this node cannot take a run, or ""."""
    from neo_tui.safety.sandbox.probe import probe

    if neo_version() != client_version:
        return f"It has neo {neo_version()}, and this machine has {client_version}."
    state = probe()
    return "" if state.backend else f"It has no sandbox. {state.problem}".strip()
