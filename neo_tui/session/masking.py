"""Mask a session's entry, once, before it is first stored or sent.

It is never masked again: the prompt cache and signed thinking need each request to begin with the
one before it.
"""

from typing import TypeVar, cast

from msgspec.structs import replace

from neo_tui.agent.messages import ContentBlock, Prompt, Reply, ToolResult
from neo_tui.masking.masker import Masker
from neo_tui.session.entries import Compacted, Entry, FilesEdited, FilesRestored

EntryT = TypeVar("EntryT", bound=Entry)

# Other blocks are images, or are signed by the provider.
_TEXT_OF_BLOCK = {"text": "text", "tool_use": "input"}


def mask_entry(masker: Masker, entry: EntryT) -> EntryT:
    masked: Entry
    match entry:
        case Prompt(content, typed):
            masked = Prompt(_mask_blocks(masker, content), masker.mask(typed))
        case Reply():
            # The passwords that the model makes up, as for a test, stay in its view.
            masked = replace(entry, content=_mask_blocks(masker, entry.content, by_name=False))
        case ToolResult():
            masked = replace(masker.mask_all(replace(entry, images=())), images=entry.images)
        case Compacted(summary, content, tokens):
            masked = Compacted(masker.mask(summary), _mask_blocks(masker, content), tokens)
        case FilesEdited() | FilesRestored():  # Undo needs their paths and digests exactly.
            masked = entry
        case _:
            masked = masker.mask_all(entry)
    return cast(EntryT, masked)


def _mask_blocks(
    masker: Masker, blocks: list[ContentBlock], by_name: bool = True
) -> list[ContentBlock]:
    return [
        block | {key: masker.mask_all(block[key], by_name)}
        if (key := _TEXT_OF_BLOCK.get(block["type"]))
        else block
        for block in blocks
    ]
