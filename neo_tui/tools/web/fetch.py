"""The `fetch` tool: a page of the web as Markdown, a part at a time."""

import asyncio
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

from msgspec import Meta, Struct

from neo_tui.config.format import pluralize
from neo_tui.masking.masker import Masker, mask_at_cuts
from neo_tui.safety.actions import FetchAction
from neo_tui.tools.environment import without_secrets
from neo_tui.tools.process import Process
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError

if TYPE_CHECKING:
    from neo_tui.tools.web.download import Download

PAGE_CHARACTERS = 20_000
CONVERSION_SECONDS = 30


class FetchArguments(Arguments, frozen=True):
    url: str
    page: Annotated[int, Meta(ge=1)] = 1


class _Document(Struct, frozen=True):
    asked_for: str
    heading: str
    text: str
    failed: bool


class FetchTool(Tool[FetchArguments]):
    """Read a web page as Markdown."""

    name = "fetch"
    arguments = FetchArguments

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._latest: _Document | None = None  # so that its later pages fit its first

    def only_reads(self, args: FetchArguments) -> bool:
        return True

    async def action(self, args: FetchArguments) -> FetchAction:
        await asyncio.to_thread(import_module, "neo_tui.tools.web.download")
        from neo_tui.tools.web.download import fetch_action

        action = fetch_action(args.url)
        if any(map(self._masker.holds_secret, (args.url, unquote(args.url)))):
            raise ToolError("That URL holds a secret, or the mask of one, so it was not sent.")
        return action

    async def run(self, args: FetchArguments, permit: Permit) -> Output:
        document = self._latest
        if not (document and args.page > 1 and document.asked_for == args.url):
            document = self._latest = await self._load(args.url, permit)
        starts = range(0, len(document.text) or 1, PAGE_CHARACTERS)
        if args.page > len(starts):
            raise ToolError(f"It has only {pluralize(len(starts), 'page')}.")
        start, position = starts[args.page - 1], f"page {args.page} of {len(starts)}"
        whole, end = document.text, start + PAGE_CHARACTERS
        page = mask_at_cuts(whole[start:end], before=whole[:start], after=whole[end:])
        text = f"[{document.heading}, {position}]\n{page}"
        return Output(text, "failed" if document.failed else position, failed=document.failed)

    async def _load(self, url: str, permit: Permit) -> _Document:
        from neo_tui.tools.web.download import download, fetch_action

        assert permit.require
        got = await download(fetch_action(url), permit.require)
        response = got.response
        if "html" in response.headers.get("content-type", "").lower():
            text = await _convert_to_markdown(got)
        else:
            text = got.content.decode(response.encoding or "utf-8", "replace")
        heading = f"{got.url[:500]}, status {response.status_code}"
        return _Document(url, heading, text, response.is_error)


async def _convert_to_markdown(got: "Download") -> str:
    program = [sys.executable, "-P", "-m", "neo_tui.tools.web.markdown"]
    argv, output = [*program, got.url, got.response.charset_encoding or ""], bytearray()
    process = Process(
        argv, Path("/"), without_secrets(), output.extend, lambda _: None, got.content
    )
    if (await process.wait(CONVERSION_SECONDS)).status != 0:
        raise ToolError("The page's HTML is too tangled to turn into Markdown.")
    return output.decode(errors="replace")
