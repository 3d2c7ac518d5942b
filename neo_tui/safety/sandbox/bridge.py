"""Carry ports between the user's loopback and the commands' own, in both directions."""

import asyncio
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count

from neo_tui.safety.sandbox.namespace import Namespace
from neo_tui.safety.sandbox.relay import Listener, Stream, family_of, splice

LOOK_SECONDS = 0.1
FULL_LOOK_EVERY = 50  # One server may take another's place between two looks.


class Bridge:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.taken: set[int] = set()  # ports of servers inside that are in use outside
        self._users = Counter[int]()  # of each port on which neo itself listens inside
        self._inward: dict[int, list[Listener]] = {}
        self._outward: dict[int, Listener] = {}
        self._servers: dict[int, str] = {}
        self._jobs = 0
        self._watch: asyncio.Task[None] | None = None

    @contextmanager
    def lending(self, ports: frozenset[int], proxy_port: int) -> Iterator[None]:
        """Ports of the user's machine answer inside, for as long as a command has them."""
        for port in ports - self._inward.keys():
            self._inward[port] = []
            for address in ("127.0.0.1", "::1"):
                with suppress(OSError):  # A job's own server has it, or there is no IPv6.
                    serve = partial(_to_host, port)
                    self._inward[port].append(Listener(self.namespace.socket, address, port, serve))
        held = Counter([*ports, proxy_port])
        self._users += held
        try:
            yield
        finally:
            self._users -= held
            for port in self._inward.keys() - self._users.keys():
                for listener in self._inward.pop(port):
                    listener.close()

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Servers inside answer on the user's 127.0.0.1, for as long as any job runs."""
        self._jobs += 1
        self._watch = self._watch or asyncio.create_task(self._follow())
        try:
            yield
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._watch.cancel()
                self._watch = None
                self._publish({})

    async def _follow(self) -> None:
        counts = None
        for look in count():
            earlier, counts = counts, self.namespace.socket_counts()
            if counts != earlier or look % FULL_LOOK_EVERY == 0:
                ours = {port for port in self._users if self._inward.get(port, True)}
                found = await asyncio.to_thread(self.namespace.listeners)
                ours |= {port for port in self._users if self._inward.get(port, True)}
                self._publish({port: at for port, at in found.items() if port not in ours})
            await asyncio.sleep(LOOK_SECONDS)

    def _publish(self, servers: dict[int, str]) -> None:
        self._servers, self.taken = servers, set()
        for port in self._outward.keys() - servers.keys():
            self._outward.pop(port).close()
        for port in servers.keys() - self._outward.keys():
            try:
                serve = partial(self._to_server, port)
                self._outward[port] = Listener(socket.socket, "127.0.0.1", port, serve)
            except OSError:
                self.taken.add(port)

    async def _to_server(self, port: int, client: Stream) -> None:
        address = self._servers[port]
        inside = self.namespace.socket(family_of(address))
        inside.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(inside, (address, port))
        except BaseException:
            inside.close()
            raise
        await splice(client, await asyncio.open_connection(sock=inside))


async def _to_host(port: int, client: Stream) -> None:
    await splice(client, await asyncio.open_connection("localhost", port))
