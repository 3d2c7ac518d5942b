"""Build a message's attachments: `@files`, piped input, and the output of `!commands`."""

import os
import re
from pathlib import Path

from neo_tui.agent.messages import ContentBlock, text_block
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.session.entries import UserShellCommand
from neo_tui.tools.read_file import ReadFilePage, read_for_model
from neo_tui.tools.read_tracker import ReadRange, ReadTracker, page_key
from neo_tui.tools.workspace import Workspace

MAX_BYTES = 20_000_000
_MAX_FOLDER_ENTRIES = 200
_MENTION = re.compile(
    r'(?<![^\s(])@(?:"(?P<quoted>[^"\n]+)"|(?P<bare>[^\s"]{1,1000}?))'
    r"""(?::(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?)?(?=[.,;:!?)'`]*(?:\s|$))"""
)


async def read_attachments(
    typed: str, workspace: Workspace, seen: ReadTracker
) -> list[ContentBlock]:
    """Read the files that a message mentions with `@`.

    An `@word` that names no file is left alone: it may be a person or a decorator.
    """
    blocks: list[ContentBlock] = []
    for mention in {found[0]: found for found in _MENTION.finditer(typed)}.values():
        name = mention["quoted"] or mention["bare"]
        first, limit = int(mention["first"] or 1), None
        if mention["first"]:
            first, last = sorted((first, int(mention["last"] or first)))
            limit = last - max(first, 1) + 1
        # The picker names files from the root, and people name them from where they are.
        paths = [workspace.resolve(name), workspace.resolve(str(workspace.root / name))]
        try:
            found = await workspace.call(_read_first_existing, paths, first, limit)
        except (NeoError, OSError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            raise UsageError(f"Cannot attach {name}: {cause}") from None
        if found:
            path, page = found
            text = f'<attached path="{workspace.relative(path)}">\n{page.text}\n</attached>'
            seen.record(path, page.fingerprint, ReadRange(page.lines, page_key(text)))
            blocks += [text_block(text), *page.images]
    return blocks


def piped_block(content: bytes) -> ContentBlock:
    if len(content) > MAX_BYTES:
        raise UsageError("The piped input is over the limit of 20 MB.")
    return text_block(f"<piped_input>\n{content.decode('utf-8-sig', 'replace')}\n</piped_input>")


def command_block(ran: UserShellCommand) -> ContentBlock:
    status = "stopped" if ran.status is None else ran.status
    return text_block(f'<user_ran exit="{status}">\n$ {ran.command}\n{ran.output}\n</user_ran>')


def _read_first_existing(
    paths: list[Path], first: int, limit: int | None
) -> tuple[Path, ReadFilePage] | None:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110  `Path.exists` raises on an overlong word.
            continue
        if path.is_dir():
            names = sorted(child.name + ("/" if child.is_dir() else "") for child in path.iterdir())
            hidden = len(names) - _MAX_FOLDER_ENTRIES
            more = [f"[and {hidden} more]"] if hidden > 0 else []
            return path, ReadFilePage("\n".join(names[:_MAX_FOLDER_ENTRIES] + more), "", b"")
        if path.stat().st_size > MAX_BYTES:
            raise UsageError("it is over the limit of 20 MB.")
        return path, read_for_model(path, first, limit)
    return None
