"""Read the `.mcp.json` that other coding agents share. A bad entry disables only itself."""

from pathlib import Path
from typing import Any

import msgspec

from neo_tui.config.paths import abbreviate
from neo_tui.config.settings import MAX_SETTINGS_BYTES, McpServer
from neo_tui.config.text_files import Unusable, read_text

_SHARED_KEYS = ("type", "command", "args", "env", "cwd", "url", "headers")


class _File(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, Any]


def read_servers(path: Path, problems: list[str]) -> dict[str, Any]:
    try:
        entries = msgspec.json.decode(read_text(path, MAX_SETTINGS_BYTES), type=_File).mcp_servers
    except (Unusable, ValueError, RecursionError) as error:
        problems.append(f"{abbreviate(path)} is not loaded: {error}.")
        return {}
    servers = {}
    for name, entry in entries.items():
        try:
            given = msgspec.convert(entry, dict[str, Any])
            shared = {key: given[key] for key in _SHARED_KEYS if key in given}
            msgspec.convert(shared, McpServer)
        except msgspec.ValidationError as error:
            problems.append(f"The MCP server {name} of {abbreviate(path)} is off: {error}.")
        else:
            if not given.get("disabled"):
                servers[name] = shared
    return servers
