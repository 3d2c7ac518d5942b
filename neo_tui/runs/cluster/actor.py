"""The actor on a node. It does what a `Link` sends, and its process serves that one run.

It loads nothing heavy, since the head loads it too.
"""

import asyncio
import pickle
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class PermissionQuery(NamedTuple):
    """A command's question for home."""

    ticket: int
    asker: int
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
        """It never raises, so any error that Ray gives means that the node is lost."""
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
    """What stands here for an object at home, and lasts from one call to the next."""
    if make and key not in _remote_objects:
        _remote_objects[key] = make()
    found: T = _remote_objects[key]
    return found


async def ask_client(asker: int, about: object) -> bool:
    ticket = next(_tickets)
    _answers[ticket] = asyncio.get_running_loop().create_future()
    _queries.put_nowait(PermissionQuery(ticket, asker, about))
    try:
        return await _answers[ticket]
    finally:
        if _answers.pop(ticket).cancelled():
            _queries.put_nowait(PermissionQuery(ticket, asker, None))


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
