"""One command's way to the network: an HTTP proxy that connects only where it is allowed to."""

import asyncio
import base64
from urllib.parse import SplitResult, unquote, urlsplit

from neo_tui.safety.needs import Admit, Needs, covers_host, need_to_reach
from neo_tui.safety.sandbox.policy import Policy
from neo_tui.safety.sandbox.relay import CHUNK_BYTES, Stream, splice

CONNECT_SECONDS = 30


class Proxy:
    """What the policy does not name goes to `admit`, once, however many connections want it."""

    def __init__(self, policy: Policy, admit: Admit | None) -> None:
        self._policy, self._admit = policy, admit
        self._answers: dict[Needs, asyncio.Task[bool]] = {}

    def denied(self) -> Needs:
        """What was refused, or still waits for an answer."""
        denied = Needs()
        for need, answer in self._answers.items():
            if not answer.done() or answer.cancelled() or answer.exception() or not answer.result():
                denied |= need
        return denied

    def close(self) -> None:
        for answer in self._answers.values():
            answer.cancel()

    async def serve(self, client: Stream) -> None:
        try:
            head = (await client[0].readuntil(b"\r\n\r\n")).decode("latin-1")
            request, *headers = head.removesuffix("\r\n\r\n").split("\r\n")
            method, target, version = request.split(" ")
            tunnel = method == "CONNECT"
            url = urlsplit(f"https://{target}" if tunnel else target)
            host, port = url.hostname or "", url.port or (443 if tunnel else 80)
            need = need_to_reach(host, port) if tunnel or url.scheme == "http" else None
        except (ValueError, EOFError, asyncio.LimitOverrunError):
            need = None
        if need is None:
            return await _turn_away(client, "400 Bad Request", "This is neo's HTTP proxy.")
        if not await self._allows(need):
            return await _turn_away(
                client, "403 Forbidden", f"neo's sandbox does not allow {host}."
            )
        onward = users_proxy(url) if need.hosts else None
        try:
            address = (onward.hostname, onward.port or 80) if onward else (host, port)
            async with asyncio.timeout(CONNECT_SECONDS):
                server = await asyncio.open_connection(*address, happy_eyeballs_delay=0.25)
        except (OSError, ValueError) as error:
            return await _turn_away(client, "502 Bad Gateway", f"Cannot reach {host}: {error}")
        if tunnel and not onward:
            client[1].write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
            # Built afresh, so that the next proxy cannot read another host into it.
            authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            target = authority if tunnel else f"http://{authority}{path}" if onward else path
            lines = [f"{method} {target} {version}", *_onward_headers(headers, tunnel, onward)]
            server[1].write("\r\n".join([*lines, "", ""]).encode("latin-1"))
        await splice(client, server)

    async def _allows(self, need: Needs) -> bool:
        named = all(covers_host(self._policy.hosts, host) for host in need.hosts)
        if named and need.ports <= self._policy.ports:
            return True
        if self._admit is None:
            return False
        if need not in self._answers:
            self._answers[need] = asyncio.create_task(self._admit(need))
        return await asyncio.shield(self._answers[need])


def users_proxy(url: SplitResult) -> SplitResult | None:
    """The proxy that neo itself was told to use, as on a company's network."""
    from urllib.request import getproxies, proxy_bypass

    address = getproxies().get(url.scheme)
    if not address or proxy_bypass(url.hostname or ""):
        return None
    return urlsplit(address if "//" in address else f"//{address}")


def _onward_headers(headers: list[str], tunnel: bool, onward: SplitResult | None) -> list[str]:
    kept = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
    if not tunnel:  # The client's next request may be for another host.
        kept.append("Connection: close")
    if onward and onward.username:
        login = unquote(f"{onward.username}:{onward.password or ''}").encode()
        kept.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    return kept


async def _turn_away(client: Stream, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    client[1].write(head.encode() + body)
    client[1].write_eof()
    async with asyncio.timeout(CONNECT_SECONDS):  # A client cut off in mid-request reads nothing.
        while await client[0].read(CHUNK_BYTES):
            pass
