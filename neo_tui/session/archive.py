"""A whole session as JSON, to move it to another machine."""

from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec

from neo_tui.agent.messages import Block, Prompt, Reply, ToolResult
from neo_tui.config.credentials import provider_in
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place
from neo_tui.config.text_files import Unusable, read_text
from neo_tui.config.wording import one_line
from neo_tui.repo.checkpoints.values import Change
from neo_tui.safety.masking import Masker
from neo_tui.session.catalog import TITLE_LENGTH, Summary
from neo_tui.session.entries import Compacted, Edited, Entry, Opening, Restored, Rewound, Spend
from neo_tui.session.log import Log, read_entries
from neo_tui.session.masked_entries import masked_entry
from neo_tui.store.database import Database

VERSION = 1
MAX_BYTES = 1_000_000_000


class _Header(msgspec.Struct):
    format: Literal["neo-session"]
    version: int


class _Archive(_Header):
    title: str
    model: str
    spend: Spend
    entries: list[Entry]


def export_json(db: Database, session: Summary) -> str:
    entries = [each.entry for each in read_entries(db, session.id)]
    spend = Spend(session.cost_usd, session.unpriced)
    archive = _Archive("neo-session", VERSION, session.title, session.model, spend, entries)
    return msgspec.json.format(msgspec.json.encode(archive)).decode() + "\n"


def import_json(db: Database, place: Place, path: Path) -> str:
    """As a new session of this place. Returns its id."""
    try:
        archive = _read(path)
    except (Unusable, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot import {path}: {error}.") from None
    # A file from elsewhere does not choose where the conversation is sent.
    with closing(Log(db, place, "opus" if provider_in(archive.model) else archive.model)) as log:
        masker = Masker(place)
        log.title, log.spend = one_line(masker.mask(archive.title), TITLE_LENGTH), archive.spend
        log.append(masked_entry(masker, _without_checkpoints(each)) for each in archive.entries)
    return log.id


def _read(path: Path) -> _Archive:
    source = read_text(path, MAX_BYTES)
    try:
        if msgspec.json.decode(source, type=_Header).version > VERSION:
            raise ValueError("a newer neo wrote it. Upgrade neo to import it")
        archive = msgspec.json.decode(source, type=_Archive)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is not a JSON export of a neo session ({error})") from None
    if not archive.entries or not isinstance(archive.entries[0], Opening):
        raise ValueError("its first entry is not the session's opening")
    for number, entry in enumerate(archive.entries):
        if not all(map(_is_block, _blocks_of(entry))):
            raise ValueError(f"entry {number} holds a malformed content block")
        if isinstance(entry, Rewound) and not 0 < entry.to < number:
            raise ValueError(f"entry {number} goes back to one that does not come before it")
    return archive


def _without_checkpoints(entry: Entry) -> Entry:
    """They name content in another machine's store. Positions must stay, so the entries do."""
    if isinstance(entry, Edited):
        return Edited(Change())
    if isinstance(entry, Restored):  # The model was told of it, so its words must stay too.
        paths = entry.paths or tuple(file.path for file in entry.change.files)
        return Restored(Change(), (), entry.redo, paths)
    return entry


def _blocks_of(entry: Entry) -> list[Block]:
    if isinstance(entry, Prompt | Reply | Compacted):
        return entry.content
    return list(entry.images) if isinstance(entry, ToolResult) else []


def _is_block(block: Block) -> bool:
    match block:
        case {"type": "text", "text": str()} | {"type": "thinking", "thinking": str()}:
            return True
        case {"type": "tool_use", "id": str(), "name": str(), "input": dict()}:
            return True
        case {"type": str(kind)}:
            return kind not in ("text", "thinking", "tool_use", "tool_result")
    return False
