"""Get one URL, with each step judged: the host before its name is looked up, then its address."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from neo_tui.safety.actions import Visit
from neo_tui.safety.addresses import zone_of
from neo_tui.safety.needs import Needs, need_to_reach
from neo_tui.safety.sandbox.proxy import users_proxy
from neo_tui.tools.tool import ToolError

MAX_BYTES = 5_000_000  # once decompressed
MAX_SECONDS = 30  # for each request
MAX_REDIRECTS = 5

_CONNECT_SECONDS = 10
_HEADERS = {"User-Agent": "neo", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
_TEXT_TYPES = ("text/", "json", "xml", "javascript", "yaml", "toml")


class Download(Struct, frozen=True):
    url: str
    response: httpx2.Response  # closed: its body is `content`
    content: bytes


def visit_to(text: str) -> Visit:
    try:
        url = httpx2.URL(text.strip()).copy_with(fragment=None)
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"That is not a URL: {error}.") from None
    if url.scheme not in ("http", "https"):
        raise ToolError("Only http:// and https:// URLs can be fetched.")
    if url.userinfo:
        raise ToolError("A URL cannot hold a user name or a password.")
    if not (0 < _port(url) < 65_536 and (needs := need_to_reach(_host(url), _port(url)))):
        raise ToolError("That URL has no valid host and port.")
    return Visit(str(url), needs)


async def download(visit: Visit, require: Callable[[Visit], Awaitable[object]]) -> Download:
    """`visit` has been allowed. `require` raises unless a further step is allowed too."""
    allowed = {(visit.needs, visit.private)}

    async def judge(step: Visit) -> None:
        if (step.needs, step.private) not in allowed:
            await require(step)
            allowed.add((step.needs, step.private))

    for _ in range(MAX_REDIRECTS + 1):
        url, proxy = httpx2.URL(visit.url), users_proxy(urlsplit(visit.url))
        try:
            addresses = await _resolve(url, optional=bool(proxy))
            zones = set(map(zone_of, addresses))
            if "loopback" in zones:
                await judge(replace(visit, needs=Needs(ports=frozenset([_port(url)]))))
            if "private" in zones:
                await judge(replace(visit, private=_host(url)))
            via = proxy._replace(scheme=proxy.scheme or "http").geturl() if proxy else None
            async with asyncio.timeout(MAX_SECONDS):
                got = await _get(url, addresses, None if "loopback" in zones else via)
        except (TimeoutError, httpx2.TimeoutException):
            raise ToolError(f"{url.host} took too long to answer.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise ToolError(f"Cannot fetch from {url.host}: {error}.") from None
        if not got.response.has_redirect_location:
            return got
        visit = visit_to(str(url.join(got.response.headers["location"])))
        await judge(visit)
    raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")


async def _resolve(url: httpx2.URL, optional: bool) -> list[str]:
    """Behind a company's proxy, often only the proxy knows outside names."""
    lookup = asyncio.get_running_loop().getaddrinfo(_host(url), None, type=socket.SOCK_STREAM)
    try:
        return [str(found[4][0]) for found in await asyncio.wait_for(lookup, _CONNECT_SECONDS)]
    except OSError:
        if optional:
            return []
        raise


async def _get(url: httpx2.URL, addresses: list[str], proxy: str | None) -> Download:
    """Connect to an address that was judged, since a second look-up could give another."""
    *first, last = [url] if proxy else [url.copy_with(host=address) for address in addresses]
    async with httpx2.AsyncClient(
        headers=_HEADERS | {"Host": url.netloc.decode()},
        proxy=proxy,
        trust_env=False,
        verify=await asyncio.to_thread(httpx2.create_ssl_context),
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
    ) as client:
        for target in first:
            try:
                return await _read(client, url, target)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await _read(client, url, last)


async def _read(client: httpx2.AsyncClient, url: httpx2.URL, target: httpx2.URL) -> Download:
    content = bytearray()
    async with client.stream("GET", target, extensions={"sni_hostname": _host(url)}) as response:
        if not response.has_redirect_location:
            kind = response.headers.get("content-type", "text/plain").lower()
            if not any(word in kind for word in _TEXT_TYPES):
                raise ToolError(f"That is {kind[:80]}, not text. Download it with a command.")
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise ToolError(f"The page is over the limit of {MAX_BYTES / 1e6:g} MB.")
    return Download(str(url), response, bytes(content))


def _host(url: httpx2.URL) -> str:
    return url.raw_host.decode()


def _port(url: httpx2.URL) -> int:
    return {"http": 80, "https": 443}[url.scheme] if url.port is None else url.port
