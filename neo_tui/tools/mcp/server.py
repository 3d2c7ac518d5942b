"""One MCP server: started on first use, and again when it is named after a failure."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from neo_tui.config.paths import real
from neo_tui.config.settings import McpServer
from neo_tui.config.wording import duration
from neo_tui.safety.actions import StartServer
from neo_tui.safety.masking import Masker
from neo_tui.safety.server_entries import REFERENCE, address_of, filled_in, folder_of, is_credential
from neo_tui.tools.capture import Capture
from neo_tui.tools.tool import Permit, ToolError

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

T = TypeVar("T")

_LAST_WORDS = 600  # characters of a failed server's stderr


class Server:
    def __init__(self, name: str, entry: McpServer, root: Path, masker: Masker) -> None:
        self.name = name
        self.tools: dict[str, Tool] = {}
        self.failure = ""
        self._entry, self._root, self._masker = entry, root, masker
        self._client: Client | None = None
        self._errors = Capture()
        self._settled = asyncio.Event()
        self._life: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        return self._client is not None

    async def ask_to_start(self, permit: Permit) -> None:
        """Ask before a start that may run the workspace's code. A refusal raises `NeoError`."""
        if self._runs_workspace_code and not self.is_up and permit.require:
            await permit.require(StartServer(self.name, address_of(self._entry)))

    @property
    def _runs_workspace_code(self) -> bool:
        """Whether it starts in the workspace, or its entry names a file there."""
        if not self._entry.command:
            return False
        cwd = folder_of(self._entry, self._root)
        named = (cwd / filled_in(word) for word in (self._entry.command, *self._entry.args))
        paths = [cwd, *filter(os.path.isfile, named)]
        return any(way.is_relative_to(self._root) for path in paths for way in (path, real(path)))

    async def start(self) -> None:
        """Wait until it is up or has failed. Cancelling this leaves it starting."""
        if self._life is None or self._life.done():
            self.failure = ""
            self._settled.clear()
            self._life = asyncio.create_task(self._live())
        await self._settled.wait()

    async def refresh(self) -> None:
        """Start it, or else list its tools again: they may change while it runs."""
        if not self.is_up:
            return await self.start()
        from neo_tui.tools.mcp.sdk import all_tools

        try:
            self.tools = await self._ask(all_tools, self._entry.start_timeout)
        except ToolError as error:
            if self._runs_workspace_code:  # To start it again takes a question.
                self.failure = "" if self.is_up else str(error)
            else:
                await self.start()  # if that was its end

    async def call(self, tool: str, arguments: dict[str, Any]) -> "CallToolResult":
        return await self._ask(lambda it: it.call_tool(tool, arguments), self._entry.timeout)

    async def close(self) -> None:
        if self._life:
            if not self._life.cancelling():  # A second time would cut its shutdown short.
                self._life.cancel()
            await asyncio.wait([self._life])

    async def _ask(
        self, request: Callable[["Client"], Awaitable[T]], limit: float, may_repeat: bool = True
    ) -> T:
        if (client := self._client) is None:
            raise ToolError(self.failure)
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        try:
            async with asyncio.timeout(limit):
                return await request(client)
        except Exception as error:
            failure, cause = self._describe(error, limit), error
        if (
            isinstance(cause, ConnectionClosedError | SessionNotFoundError)
            and client is self._client
        ):
            await self.close()
        if isinstance(cause, SessionNotFoundError) and may_repeat:  # It did not act on the request.
            await self.start()
            return await self._ask(request, limit, may_repeat=False)
        is_unknown = isinstance(cause, ConnectionClosedError | TimeoutError)
        raise ToolError(failure + "\nThe call may have had effects." * is_unknown)

    async def _live(self) -> None:
        """The SDK must be entered and left in one task, which no single call outlasts."""
        try:
            await asyncio.to_thread(import_module, "neo_tui.tools.mcp.sdk")
            await self._serve()
        finally:
            self._client, self.tools = None, {}
            self._settled.set()

    async def _serve(self) -> None:
        from neo_tui.tools.mcp.sdk import all_tools, client_for

        try:
            self._learn_secrets()
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._entry.start_timeout):
                    client = client_for(self._entry, self._root, self._errors)
                    await stack.enter_async_context(client)
                    self._client, self.tools = client, await all_tools(client)
                self._settled.set()
                await asyncio.Future()
        except Exception as error:
            self.failure = self._describe(error, self._entry.start_timeout)

    def _learn_secrets(self) -> None:
        """A variable's own name need not say that it holds a secret."""
        for name, text in (*self._entry.env.items(), *self._entry.headers.items()):
            for reference in REFERENCE.finditer(text):
                if is_credential(name, value := filled_in(reference[0])):
                    self._masker.learn(value, reference["name"])

    def _describe(self, error: Exception, limit: float) -> str:
        from neo_tui.tools.mcp.sdk import explain

        late = isinstance(error, TimeoutError)
        cause = f"It gave no answer in {duration(limit)}." if late else explain(self.name, error)
        said = self._masker.mask(self._errors.take())[-_LAST_WORDS:]
        cause = self._masker.mask(cause)[:_LAST_WORDS]
        return f"The MCP server {self.name} failed. {cause}" + f" It said: {said}" * bool(said)
