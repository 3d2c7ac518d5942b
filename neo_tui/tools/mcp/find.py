"""The `mcp_find` tool: the model looks up what the servers offer, only when it needs to."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from neo_tui.config.errors import NeoError, suggest
from neo_tui.config.wording import counted, one_line
from neo_tui.tools.capture import bounded
from neo_tui.tools.mcp.server import Server
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

if TYPE_CHECKING:
    from mcp.types import Tool as Offered

IN_FULL = 5  # tools shown with their schemas. The rest are only named.
PATIENCE = 10  # seconds, before a search of all servers goes on without the slow ones
_NAMES_CHARS = 300  # sent with every request


class FindArguments(Arguments, frozen=True):
    query: str = ""
    server: str | None = None


@dataclass(frozen=True)
class McpFind(Tool[FindArguments]):
    """Search the tools of the user's MCP servers by keywords, and get their schemas. With no
    query, list their names. The servers:"""

    name = "mcp_find"
    arguments = FindArguments

    servers: Mapping[str, Server]
    alert: Callable[[str], None]

    def spec(self) -> dict[str, Any]:
        spec, names = super().spec(), one_line(", ".join(self.servers), _NAMES_CHARS)
        return spec | {"description": f"{spec['description']} {names}"}

    def only_reads(self, args: FindArguments) -> bool:
        return True

    async def run(self, args: FindArguments, permit: Permit) -> Output:
        asked = [server_named(self.servers, args.server)] if args.server else self.servers.values()
        waking = []
        for server in (each for each in asked if args.server or not each.failure):
            try:
                await server.ask_to_start(permit)
                waking.append(server)
            except NeoError as error:
                server.failure = f"The MCP server {server.name} was not started. {error}"
        starts = asyncio.gather(*(server.refresh() for server in waking))
        try:
            await asyncio.wait([starts], timeout=None if args.server else PATIENCE)
        finally:
            starts.cancel()
        for server in waking:
            if server.failure:
                self.alert(server.failure)
        notes = [s.failure or f"{s.name} is still starting." for s in asked if not s.is_up]
        tools = {f"{s.name}/{name}": tool for s in asked for name, tool in s.tools.items()}
        found = _ranked(tools, args.query)
        shown = IN_FULL if args.query else 0
        parts = [_in_full(name, tools[name]) for name in found[:shown]]
        if named := found[shown:] if found else list(tools):
            parts.append(f"Search for a name to get its schema: {', '.join(named)}")
        text = "\n\n".join([*notes, *["No tool matches."] * (not found), *parts])
        failed = not any(server.is_up for server in asked)
        return Output(bounded(text), counted(len(found), "tool"), failed=failed)


def server_named(servers: Mapping[str, Server], name: str) -> Server:
    if name not in servers:
        hint = suggest(name, servers) or f" The servers are {', '.join(servers)}."
        raise ToolError(f"There is no MCP server {name!r}.{hint}")
    return servers[name]


def _ranked(tools: Mapping[str, "Offered"], query: str) -> list[str]:
    words = re.findall(r"[^\W_]+", query.lower())

    def score(name: str) -> int:
        about = (tools[name].description or "").lower()
        exact = query.strip() in (name, tools[name].name)
        return 100 * exact + sum(3 * (word in name.lower()) + (word in about) for word in words)

    return sorted(filter(score, tools), key=score, reverse=True) if words else list(tools)


def _in_full(name: str, tool: "Offered") -> str:
    schema = json.dumps(tool.input_schema, ensure_ascii=False, separators=(",", ":"))
    return f"{name}: {one_line(tool.description or '', 2_000)}\n{schema}"
