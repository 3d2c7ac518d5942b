"""Mask a session's entry, once, before it is first stored or sent.

It is never masked again: the prompt cache and signed thinking need each request to begin with the
one before it.
"""

from typing import TypeVar, cast

from msgspec.structs import replace

from neo_tui.agent.messages import Block, Prompt, Reply, ToolResult
from neo_tui.safety.masking import Masker
from neo_tui.session.entries import Compacted, Edited, Entry, Restored

E = TypeVar("E", bound=Entry)

# Other blocks are images, or are signed by the provider.
_TEXT_OF_BLOCK = {"text": "text", "tool_use": "input"}


def masked_entry(masker: Masker, entry: E) -> E:
    masked: Entry
    match entry:
        case Prompt(content, typed):
            masked = Prompt(_masked_blocks(masker, content), masker.mask(typed))
        case Reply():
            # The passwords that the model makes up, as for a test, stay in its view.
            masked = replace(entry, content=_masked_blocks(masker, entry.content, by_name=False))
        case ToolResult():
            masked = replace(masker.mask_all(replace(entry, images=())), images=entry.images)
        case Compacted(summary, content, tokens):
            masked = Compacted(masker.mask(summary), _masked_blocks(masker, content), tokens)
        case Edited() | Restored():  # Undo needs their paths and digests exactly.
            masked = entry
        case _:
            masked = masker.mask_all(entry)
    return cast(E, masked)


def _masked_blocks(masker: Masker, blocks: list[Block], by_name: bool = True) -> list[Block]:
    return [
        block | {key: masker.mask_all(block[key], by_name)}
        if (key := _TEXT_OF_BLOCK.get(block["type"]))
        else block
        for block in blocks
    ]
