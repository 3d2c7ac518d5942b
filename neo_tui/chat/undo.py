"""Take back what the agent did: a turn's edits, or everything since some message."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from neo_tui.agent.messages import Prompt
from neo_tui.chat.events import Info, Returned
from neo_tui.config.errors import UsageError
from neo_tui.config.printable import printable_path
from neo_tui.config.wording import counted, fenced, literal
from neo_tui.repo.branch import LOCAL, read_head
from neo_tui.repo.checkpoints.values import Change, Restoration, unit_of
from neo_tui.session.entries import Edited, Receipt, Restored, Rewound, Told
from neo_tui.session.log import Log
from neo_tui.session.questions import Question, Ticks

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

MOST_LISTED = 200
MOST_CONFLICTS = 10
_VERBS = {"restored": "restore", "removed": "remove", "recreated": "bring back"}


@dataclass
class _Edits:
    """A session's edits that still stand, by position, and the undos that can be redone."""

    standing: dict[int, Edited] = field(default_factory=dict)
    redoable: list[Restored] = field(default_factory=list)
    undone_turns: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, log: Log) -> "_Edits":
        edits, every, boundary = cls(), {}, 0
        for each in log.read(kinds=[Edited, Restored, Receipt, Told, Prompt]):
            match each.entry:
                case Edited(change) as edit if change:
                    # An edit that was saved without its turn belongs with those next to it.
                    edit = replace(edit, turn=edit.turn or str(boundary))
                    every[each.position] = edits.standing[each.position] = edit
                case Restored(redo=False) as undone:
                    for position in edits.standing.keys() & set(undone.edits):
                        edits.undone_turns.add(edits.standing.pop(position).turn)
                    if undone.edits:
                        edits.redoable.append(undone)
                case Restored(change, positions):
                    edits.standing |= {p: every[p] for p in positions if p in every}
                    edits.undone_turns -= {every[p].turn for p in positions if p in every}
                    edits._drop_redone(change)
                case Receipt() | Told() | Prompt():
                    boundary = each.position
        return edits

    def _drop_redone(self, redone: Change) -> None:
        """Remove the last undo. Any files that its redo left are offered again after the others."""
        if not self.redoable:
            return
        undone = self.redoable.pop()
        names = {file.name for file in redone.files}
        if left := tuple(file for file in undone.change.files if file.name not in names):
            self.redoable.insert(0, replace(undone, change=Change(left, undone.change.folders)))

    def since(self, position: int) -> dict[int, Edited]:
        return {p: edit for p, edit in sorted(self.standing.items()) if p >= position}

    def of_last_turn(self) -> dict[int, Edited]:
        turns: dict[str, dict[int, Edited]] = {}
        for position, edit in self.since(0).items():
            # A server that keeps writing its log must not keep an undone turn in the way.
            is_noise = edit.by_job and all(file.after for file in edit.change.files)
            if not (is_noise and edit.turn in self.undone_turns):
                turns.setdefault(edit.turn, {})[position] = edit
        if not turns:
            raise UsageError("The agent has made no edits here that still stand.")
        return turns.popitem()[1]


def last_edits(log: Log) -> dict[int, Change]:
    """Of the latest turn that has any still standing, by position."""
    return {position: edit.change for position, edit in _Edits.of(log).of_last_turn().items()}


async def revert(chat: "Chat", path: str, do: Callable[[], None]) -> str:
    """Make the person's own change to a file as a step that `/undo` takes back."""
    chat.require_idle()
    await chat.wiring.recorder.catch_up(chat.session)
    async with chat.wiring.recorder.around(chat.place.root / path, chat.session, by_hand=True):
        await chat.wiring.workspace.call(do)
    chat.session.record(Told(f"A hunk of {path} was reverted by hand."))
    return "Reverted. /undo brings it back."


async def undo(chat: "Chat", _: str) -> None:
    if await _is_ready(chat):
        taken = _Edits.of(chat.session.log).of_last_turn()
        chat.work.occupy(lambda: _take_back(chat, "Undo the last turn's edits?", taken))


async def redo(chat: "Chat", _: str) -> None:
    if await _is_ready(chat):
        if not (redoable := _Edits.of(chat.session.log).redoable):
            raise UsageError("There is no undo to take back.")
        last = redoable[-1]
        entry = Restored(Change(), last.edits, redo=True)
        chat.work.occupy(lambda: _restore(chat, "Redo?", [last], entry))


async def _is_ready(chat: "Chat") -> bool:
    """Return False if an undo that a crash had cut short was finished instead."""
    chat.require_idle()
    has_finished_one = await chat.wiring.recorder.catch_up(chat.session)
    chat.require_idle()
    return not has_finished_one


def rewind(chat: "Chat", position: int) -> None:
    """To just before the person's message at this position."""
    chat.require_idle()
    chat.work.occupy(lambda: _rewind(chat, position))


async def _rewind(chat: "Chat", position: int) -> None:
    session = chat.session
    await chat.wiring.recorder.catch_up(session)
    prompt = session.log.read(position, position + 1)[0].entry
    assert isinstance(prompt, Prompt)
    taken = _Edits.of(session.log).since(position)
    both, talk, files = "The files and the conversation", "The conversation only", "The files only"
    options = (*((both, talk, files) if taken else (talk,)), "Nothing")
    answer = await chat.confirm(
        Question("What should go back?", options, f"To before: {prompt.typed}")
    )
    chosen = "" if answer is None else options[answer]
    if chosen in (both, files) and not await _take_back(chat, "Go back?", taken):
        return
    if chosen in (both, talk):
        session.rewind(Rewound(position, prompt.typed))
        chat.emit(Returned(prompt.typed))


async def _take_back(chat: "Chat", title: str, edits: dict[int, Edited]) -> bool:
    return await _restore(chat, title, [*edits.values()], Restored(Change(), tuple(edits)))


async def _restore(
    chat: "Chat", title: str, taken: Sequence[Edited | Restored], entry: Restored
) -> bool:
    """Ask the person what to take back, do it, and save `entry`. Return whether it was done."""
    call, recorder = chat.wiring.workspace.call, chat.wiring.recorder
    changes = [each.change for each in taken]
    branch = read_head(chat.place)
    if not await _confirm_branch(chat, branch, taken):
        return False
    spared: set[str] = set()
    overwrite = False
    plan = await call(recorder.checkpoints.plan, changes)
    if plan.conflicts:
        chat.emit(Info(chat.wiring.masker.mask(_conflicts(plan))))
        # A server's log, say, changes all the time, and must not block the rest for ever.
        options = ("Leave them too", "Go on without those", "Go on, and overwrite those")
        if not (answer := await chat.confirm(Question("What about the other files?", options))):
            return False
        if overwrite := answer == 2:
            plan = await call(recorder.checkpoints.plan, changes, spared, overwrite)
        while plan.conflicts:
            spared |= _in_the_way(plan)
            plan = await call(recorder.checkpoints.plan, changes, spared, overwrite)
    if (unticked := await _confirm_files(chat, title, plan)) is None:
        return False
    if read_head(chat.place) != branch:
        raise UsageError("Nothing was restored: another branch has been checked out meanwhile.")
    if unticked:  # It is planned from what was shown, so that an edit made since is a conflict.
        shown = Change(plan.files, plan.folders).inverse
        plan = await call(recorder.checkpoints.plan, [shown], unticked)
    await recorder.restore(plan, entry, chat.session)
    return True


def _in_the_way(plan: Restoration) -> set[str]:
    """Return the paths of the conflicts, and of all that would be restored beneath them."""
    paths = {conflict.path for conflict in plan.conflicts}
    beneath = tuple(f"{path}/" for path in paths)
    steps = (*plan.files, *plan.folders)
    return paths | {step.path for step in steps if step.path.startswith(beneath)}


async def _confirm_branch(chat: "Chat", current: str, taken: Sequence[Edited | Restored]) -> bool:
    others = {branch for each in taken for branch in each.branches} - {current}
    if not (current and others):
        return True
    here, there = _short(current), ", ".join(sorted(map(_short, others)))
    note = f"These changes were made on {there}, and {here} is checked out."
    options = ("No", f"Change the files of {here}")
    return await chat.confirm(Question("Go on, on another branch?", options, note)) == 1


def _short(head: str) -> str:
    return printable_path(head.removeprefix(LOCAL) if head.startswith(LOCAL) else head[:7])


async def _confirm_files(chat: "Chat", title: str, plan: Restoration) -> set[str] | None:
    """Return the paths that the person leaves unticked, or None if they say no."""
    verbs = {unit_of(file.path): _VERBS[file.action] for file in plan.files}
    doubts = {unit_of(path): reason for path, reason in plan.doubts.items()}
    paths = sorted(verbs, key=lambda path: path not in doubts)  # Those that need thought go first.
    labels = [f"{verbs[path]:<15}{path}" for path in paths]
    for index, path in enumerate(paths[: len(doubts)]):
        labels[index] += f" ({doubts[path]})"
    ticks = Ticks(labels)
    ticks.toggle(set(range(len(doubts))))
    lost = [f"{'cannot restore':<15}{name}" for name in plan.uncovered[:MOST_LISTED]]
    if len(plan.uncovered) > MOST_LISTED:
        lost.append(f"and {len(plan.uncovered) - MOST_LISTED:,} more")
    note = "\n".join(lost) or ("" if paths else "The files are already as they were.")
    question = Question(title, ("Yes", "No"), note, yes_or_no=True, ticks=ticks if paths else None)
    if await chat.confirm(question) != 0:
        return None
    return set(paths) - {paths[index] for index in ticks.ticked}


def _conflicts(plan: Restoration) -> str:
    parts = [
        f"**Nothing was changed**: {counted(len(plan.conflicts), 'file')} would lose other work."
    ]
    for conflict in plan.conflicts[:MOST_CONFLICTS]:
        parts.append(literal(f"{conflict.path}: {conflict.reason}"))
        if conflict.diff:
            parts.append(fenced(conflict.diff, "diff"))
    return "\n\n".join(parts)
