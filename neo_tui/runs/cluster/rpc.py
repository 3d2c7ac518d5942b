"""Call neo's own functions on a node. Each call is one round trip.

Only the arguments are sent. Plain pickle names a function and never serializes one, so no closure
can leak the worker's data, such as an API key.
"""

import asyncio
import copyreg
import io
import pickle
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeVar, TypeVarTuple

from msgspec.structs import replace

from neo_tui.config.format import one_line
from neo_tui.runs.cluster import actor
from neo_tui.safety.needs import ConnectionApprover, Needs
from neo_tui.tools.process import OutputBuffer
from neo_tui.tools.read_tracker import ReadRecords
from neo_tui.tools.tool import Permit
from neo_tui.tools.workspace import WorkspaceLost

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

POLL_SECONDS = 0.2


class RpcClient:
    def __init__(self, handle: Any) -> None:
        self.on_wait: Callable[[], None] = lambda: None  # It may raise, to end `call_blocking`.
        self._handle = handle  # of the `NodeActor`
        self._numbers = count()
        self._sender = ThreadPoolExecutor(1)  # Ray's client blocks until the head has a call.
        self._remote_objects: dict[int, object] = {}  # held, so that no other gets the same id
        self._approvers: list[ConnectionApprover] = []
        self._listening: asyncio.Task[None] | None = None

    async def call_async(self, work: Callable[[*Ts], Awaitable[T]], *args: *Ts) -> T:
        """Await `work` on the node. Cancelling this cancels the work, and waits for it to end."""
        number = next(self._numbers)
        reply = asyncio.wrap_future(self._send("perform", number, self._pack(work, args)))
        if self._approvers and not self._listening:
            self._listening = asyncio.create_task(self._listen())
        try:
            await asyncio.wait([reply])
        except asyncio.CancelledError:
            self._send("cancel", number)
            await asyncio.wait([reply])
            raise
        value: T = _unpack(reply.result())
        return value

    def call_blocking(self, function: Callable[[*Ts], T], *args: *Ts) -> T:
        """Call a function on the node, and block until it returns."""
        request = self._pack(asyncio.to_thread, (function, *args))
        reply = self._send("perform", next(self._numbers), request)
        while True:
            try:
                packed = reply.result(POLL_SECONDS)
            except TimeoutError:
                self.on_wait()
            else:
                value: T = _unpack(packed)
                return value

    async def stop_listening(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    def _send(self, method: str, *args: object) -> Future[bytes | BaseException]:
        reply = Future[bytes | BaseException]()

        def settle(done: Future[bytes]) -> None:
            reply.set_result(done.exception() or done.result())

        def send() -> None:
            try:
                getattr(self._handle, method).remote(*args).future().add_done_callback(settle)
            except Exception as error:  # Once the head is gone, Ray raises errors of many kinds.
                reply.set_result(error)

        self._sender.submit(send)
        return reply

    def _pack(self, work: object, args: tuple[object, ...]) -> bytes:
        pickler = pickle.Pickler(packed := io.BytesIO())
        special = {
            ReadRecords: self._reduce_remote_object,
            OutputBuffer: self._reduce_remote_object,
            Permit: self._reduce_permit,
        }
        pickler.dispatch_table = copyreg.dispatch_table | special
        pickler.dump((work, args))
        return packed.getvalue()

    def _reduce_remote_object(self, local: object) -> tuple[Any, ...]:
        self._remote_objects[id(local)] = local
        return actor.remote_object, (id(local), type(local))

    def _reduce_permit(self, permit: Permit) -> tuple[Any, ...]:
        """Pickle a permit so that its approver stays in the worker, and the node queries it."""
        if permit.admit:
            self._approvers.append(permit.admit)
        admit = permit.admit and partial(actor.ask_client, len(self._approvers) - 1)
        return replace(permit, admit=admit, require=None).__reduce__()  # type: ignore[return-value]

    async def _listen(self) -> None:
        asking: dict[int, asyncio.Task[None]] = {}
        try:
            with suppress(WorkspaceLost):
                while True:
                    ticket, approver, about = await self.call_async(actor.next_query)
                    if isinstance(about, Needs):
                        asking[ticket] = asyncio.create_task(self._answer(ticket, approver, about))
                    else:
                        asking.pop(ticket).cancel()
        finally:
            for task in asking.values():
                task.cancel()

    async def _answer(self, ticket: int, approver: int, need: Needs) -> None:
        allowed = False
        with suppress(Exception):  # As in a local run, a failed question is a refusal.
            allowed = await self._approvers[approver](need)
        with suppress(WorkspaceLost):
            await self.call_async(actor.answer_query, ticket, allowed)


def describe_ray_error(error: BaseException) -> str:
    """Return the last line of a Ray error, since the rest is a traceback."""
    return one_line(str(error).strip().rpartition("\n")[2], 300).rstrip(".") or repr(error)


def _unpack(reply: bytes | BaseException) -> Any:
    if isinstance(reply, BaseException):
        raise WorkspaceLost(describe_ray_error(reply))
    value, error = pickle.loads(reply)
    if error:
        raise error
    return value
