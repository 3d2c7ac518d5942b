"""Accept connections, and pass bytes between two of them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
MakeSocket = Callable[[socket.AddressFamily], socket.socket]

CHUNK_BYTES = 1 << 16


class Listener:
    """Listens at once. Closing it ends its connections too."""

    def __init__(
        self, make: MakeSocket, address: str, port: int, serve: Callable[[Stream], Awaitable[None]]
    ) -> None:
        self._socket = make(family_of(address))
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind((address, port))
            self._socket.listen(socket.SOMAXCONN)
        except OSError:
            self._socket.close()
            raise
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._serve = serve
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        for task in self._tasks:
            task.cancel()

    def _accept(self) -> None:
        with suppress(OSError):  # The caller has given up already.
            task = asyncio.create_task(self._attend(self._socket.accept()[0]))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _attend(self, connection: socket.socket) -> None:
        with suppress(OSError):
            stream = await asyncio.open_connection(sock=connection)
            with closing(stream[1]):
                await self._serve(stream)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def splice(near: Stream, far: Stream) -> None:
    """Until both have had their say. It closes `far`."""
    with closing(far[1]):
        await asyncio.gather(_pour(near[0], far[1]), _pour(far[0], near[1]))


async def _pour(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while chunk := await source.read(CHUNK_BYTES):
            sink.write(chunk)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.close()
