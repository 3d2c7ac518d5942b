"""Take back what the agent did: a turn's edits, or everything since some message."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from neo_tui.agent.messages import Prompt
from neo_tui.chat.events import Info, Returned
from neo_tui.config.errors import UsageError
from neo_tui.config.wording import counted, fenced, literal
from neo_tui.repo.checkpoints.values import Change, Restoration
from neo_tui.session.entries import Edited, Receipt, Restored, Rewound, Told
from neo_tui.session.log import Log
from neo_tui.session.questions import Question

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

MOST_LISTED = 200
MOST_CONFLICTS = 10


@dataclass
class _Edits:
    """A session's edits that still stand, by position, and the undos that can be redone."""

    standing: dict[int, Change] = field(default_factory=dict)
    redoable: list[Restored] = field(default_factory=list)
    turn_ends: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, log: Log) -> "_Edits":
        edits, every = cls(), {}
        for each in log.read(kinds=[Edited, Restored, Receipt, Told]):
            match each.entry:
                case Edited(change) if change:
                    every[each.position] = edits.standing[each.position] = change
                    edits.redoable.clear()
                case Restored(redo=False, change=change) as undone:
                    edits.standing = {
                        p: c for p, c in edits.standing.items() if p not in undone.edits
                    }
                    edits.redoable += [undone] * bool(change)
                case Restored(edits=positions):
                    edits.standing |= {p: every[p] for p in positions if p in every}
                    del edits.redoable[-1:]
                case Receipt() | Told():
                    edits.turn_ends.append(each.position)
        return edits

    def since(self, position: int) -> dict[int, Change]:
        return {p: change for p, change in sorted(self.standing.items()) if p >= position}


def last_edits(log: Log) -> dict[int, Change]:
    """Of the latest turn that has any still standing, by position."""
    edits = _Edits.of(log)
    if not edits.standing:
        raise UsageError("The agent has made no edits here that still stand.")
    return edits.since(
        max((end for end in edits.turn_ends if end < max(edits.standing)), default=0)
    )


async def revert(chat: "Chat", path: str, do: Callable[[], None]) -> str:
    """Make the person's own change to a file as a step that `/undo` takes back."""
    chat.require_idle()
    async with chat.wiring.recorder.around(chat.place.root / path, chat.session.record):
        await chat.wiring.workspace.call(do)
    chat.session.record(Told(f"A hunk of {path} was reverted by hand."))
    return "Reverted. /undo brings it back."


async def undo(chat: "Chat", _: str) -> None:
    chat.require_idle()
    taken = last_edits(chat.session.log)
    chat.work.occupy(
        lambda: _restore(chat, "Undo the last turn's edits?", [*taken.values()], tuple(taken))
    )


async def redo(chat: "Chat", _: str) -> None:
    chat.require_idle()
    if not (redoable := _Edits.of(chat.session.log).redoable):
        raise UsageError("There is no undo to take back.")
    last = redoable[-1]
    chat.work.occupy(lambda: _restore(chat, "Redo?", [last.change], last.edits, redo=True))


def rewind(chat: "Chat", position: int) -> None:
    """To just before the person's message at this position."""
    chat.require_idle()
    chat.work.occupy(lambda: _rewind(chat, position))


async def _rewind(chat: "Chat", position: int) -> None:
    session = chat.session
    prompt = session.log.read(position, position + 1)[0].entry
    assert isinstance(prompt, Prompt)
    taken = _Edits.of(session.log).since(position)
    both, talk, files = "The files and the conversation", "The conversation only", "The files only"
    options = (*((both, talk, files) if taken else (talk,)), "Nothing")
    answer = await chat.confirm(
        Question("What should go back?", options, f"To before: {prompt.typed}")
    )
    chosen = "" if answer is None else options[answer]
    if chosen in (both, files) and not await _restore(
        chat, "Go back?", [*taken.values()], tuple(taken)
    ):
        return
    if chosen in (both, talk):
        session.rewind(Rewound(position, prompt.typed))
        chat.emit(Returned(prompt.typed))


async def _restore(
    chat: "Chat", title: str, changes: list[Change], edits: tuple[int, ...], redo: bool = False
) -> bool:
    call, checkpoints = chat.wiring.workspace.call, chat.wiring.recorder.checkpoints
    plan = await call(checkpoints.plan, changes)
    if plan.conflicts:
        chat.emit(Info(chat.wiring.masker.mask(_conflicts(plan))))
        # A server's log, say, changes all the time, and must not block the rest for ever.
        spared = {conflict.path for conflict in plan.conflicts}
        rest = [
            replace(c, files=tuple(f for f in c.files if f.path not in spared)) for c in changes
        ]
        plan = await call(checkpoints.plan, rest)
        question = Question(
            "What about the other files?", ("Leave them too", "Go on without those")
        )
        if plan.conflicts or not plan.files or await chat.confirm(question) != 1:
            return False
    if await chat.confirm(Question(title, ("Yes", "No"), _listing(plan), yes_or_no=True)) != 0:
        return False
    applying = asyncio.ensure_future(call(checkpoints.apply, plan))
    try:
        await asyncio.shield(applying)
    finally:  # Esc cannot stop it now, so it must be on record.
        chat.session.record(Restored(await applying, edits, redo))
    return True


def _listing(plan: Restoration) -> str:
    verbs = {"restored": "restore", "removed": "remove", "recreated": "bring back"}
    lines = [f"{verbs[file.action]:<15}{file.path}" for file in plan.files]
    lost = [f"{'cannot restore':<15}{name}" for name in plan.uncovered]
    return "\n".join([*_capped(lines), *_capped(lost)]) or "The files are already as they were."


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_LISTED
    return lines[:MOST_LISTED] + [f"and {more:,} more"] * (more > 0)


def _conflicts(plan: Restoration) -> str:
    parts = [
        f"**Nothing was changed**: {counted(len(plan.conflicts), 'file')} would lose other work."
    ]
    for conflict in plan.conflicts[:MOST_CONFLICTS]:
        parts.append(literal(f"{conflict.path}: {conflict.reason}"))
        parts += [fenced(conflict.diff, "diff")] * bool(conflict.diff)
    return "\n\n".join(parts)
