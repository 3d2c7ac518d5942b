"""Reach a server through the MCP SDK. Importing this is slow, so it is done on first use."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.oauth import (
    AuthorizationHandler,
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    UserAuth,
)
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation, Tool

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import config_dir
from neo_tui.config.programs import own_path
from neo_tui.config.settings import McpServer
from neo_tui.safety.server_entries import filled_in, folder_of
from neo_tui.tools.capture import Capture
from neo_tui.tools.environment import without_secrets

MAX_TOOLS = 5_000

# Its input closes however neo ends, even by SIGKILL. A second later, or as soon as the server
# exits, the whole process group is killed.
_TETHER = (
    "{ command -p cat; exec >&-; command -p sleep 1; kill -s KILL 0; }"
    ' | { (exec "$@"); kill -s KILL 0; }'
)
_NEO = Implementation(name="neo", version=version("neo-tui"))

for _name in ("mcp", "client"):  # Python would print the SDK's warnings over the screen.
    logging.getLogger(_name).addHandler(logging.NullHandler())


def client_for(entry: McpServer, root: Path, errors: Capture) -> Client:
    transport: AbstractAsyncContextManager[Any]
    transport = _http(entry) if entry.url else _stdio(entry, root, errors)
    return Client(transport, client_info=_NEO, validate_tool_results=False)


async def all_tools(client: Client) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    cursor = None
    while len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise NeoError(f"It lists over {MAX_TOOLS:,} tools.")


def oauth(entry: McpServer, handler: AuthorizationHandler | None = None) -> UserAuth:
    """With no handler it only uses and renews saved tokens, so it cannot open a browser."""
    config_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    store = FileOAuthStore(config_dir() / "mcp", encryption_key=None)
    app = OAuthApp("neo", store=store, authorization_handler=handler)
    return app.auth(filled_in(entry.url or ""), user_id="local")


def explain(name: str, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.RequestError):  # It says more than "Connection closed".
        error = error.__cause__
    if isinstance(error, AuthorizationRequiredError):
        return f"It needs a login. The user can run `neo mcp login {name}`."
    return f"{str(error).rstrip('.') or type(error).__name__}."


@asynccontextmanager
async def _http(entry: McpServer) -> AsyncIterator[Any]:
    headers = httpx2.Headers({name: filled_in(value) for name, value in entry.headers.items()})
    auth = None if "authorization" in headers else oauth(entry)
    url = filled_in(entry.url or "")
    trusted = await asyncio.to_thread(httpx2.create_ssl_context)
    async with (
        httpx2.AsyncClient(headers=headers, auth=auth, timeout=None, verify=trusted) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


@asynccontextmanager
async def _stdio(entry: McpServer, root: Path, errors: Capture) -> AsyncIterator[Any]:
    cwd = folder_of(entry, root)
    env = without_secrets() | ({} if entry.cwd else {"PATH": own_path()})
    env |= {name: filled_in(value) for name, value in entry.env.items()}
    command = map(filled_in, (entry.command or "", *entry.args))
    launch = StdioServerParameters(
        command="/bin/sh", args=["-c", _TETHER, "sh", *command], env=env, cwd=cwd
    )
    loop, (source, sink) = asyncio.get_running_loop(), os.pipe()
    with os.fdopen(source, "rb", 0) as reader, os.fdopen(sink, "w") as writer:
        loop.add_reader(reader, lambda: errors.add(reader.read(1 << 16)))
        try:
            async with stdio_client(launch, writer) as streams:
                yield streams
        finally:
            loop.remove_reader(reader)
