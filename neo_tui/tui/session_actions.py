"""The rarer things to do with the session on screen: fork, rewind, rename, export, delete."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.chat import markdown_export, undo
from neo_tui.chat.choices import messages_of
from neo_tui.chat.events import Info
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import write_private
from neo_tui.runs.records import started_by
from neo_tui.safety.saved_rules import saved_rules
from neo_tui.session import archive
from neo_tui.session.catalog import Summary, find_session, rename_session
from neo_tui.session.events import Recorded
from neo_tui.session.housekeeping import delete_session, fork_session
from neo_tui.store.database import Database
from neo_tui.tui.chat_tab import ChatTab
from neo_tui.tui.dialog import confirm
from neo_tui.tui.lookup import open_session
from neo_tui.tui.picker import Choice, Preview, Source, pick, pick_from
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def fork(bench: Workbench) -> None:
    """From a reply, the fork ends with it. From a message of the person's, they can reword it."""
    session = await _in_front(bench).call(_saved)
    await bench.chat.call(lambda chat: chat.require_idle())
    await bench.chat.call(lambda chat: chat.require_saved())
    if chosen := await pick_message(bench, "Fork from", [Prompt, Reply]):
        typed = chosen.entry.typed if isinstance(chosen.entry, Prompt) else ""
        stop = chosen.position + (not typed)
        id = await bench.chat.call(
            lambda chat: fork_session(chat.wiring.db, chat.place, session, stop)
        )
        await open_session(bench, id)
        bench.chat.composer.give_back(typed)


async def rewind(bench: Workbench) -> None:
    await _in_front(bench).call(lambda chat: chat.require_idle())
    if chosen := await pick_message(bench, "Go back to before", [Prompt]):
        bench.make_way()
        await bench.chat.call(lambda chat: undo.rewind(chat, chosen.position))


async def revoke(bench: Workbench) -> None:
    given = await bench.chat.call(lambda chat: list(chat.wiring.approvals.gate.given))
    saved = await bench.chat.call(lambda chat: saved_rules(chat.place))
    rules = dict.fromkeys([*saved, *given])
    choices = [Choice(rule, rule, "always" if rule in saved else "this chat") for rule in rules]
    rule = await pick(bench, "Revoke a rule", choices, "You have allowed nothing here.")
    if rule and await confirm(bench, "Revoke this rule?", rule):
        await bench.chat.call(lambda chat: chat.wiring.approvals.revoke(rule))
        bench.tab.status_line.hint("Revoked")


async def pick_message(
    bench: Workbench, title: str, kinds: list[type[Prompt | Reply]]
) -> Recorded | None:
    def up_to(chat: "Chat", each: Recorded) -> Preview:
        return Preview(chat.session.log.read(stop=each.position + 1, last=12), chat.place.cwd)

    messages = await bench.chat.call(lambda chat: messages_of(chat.session.log, kinds))
    choices = [
        Choice(each, line, "you" if isinstance(each.entry, Prompt) else "reply")
        for line, each in messages
    ]
    return await pick(
        bench, title, choices, preview=lambda each: bench.chat.call(lambda chat: up_to(chat, each))
    )


async def rename(bench: Workbench) -> None:
    session = await _in_front(bench).call(_saved)

    async def as_typed(typed: str, _: bool) -> list[Choice[str]]:
        return [Choice(typed, f"Call it {typed}")] * bool(typed.strip())

    source = Source("What should this session be called?", as_typed, empty=session.title)
    if not (title := await pick_from(bench, source)):
        return

    def retitle(chat: "Chat") -> None:
        rename_session(chat.wiring.db, session.id, title)
        chat.session.log.title = _saved(chat).title
        chat.publish()

    await bench.chat.call(retitle)
    bench.tab.status_line.hint("Renamed")


async def export_markdown(bench: Workbench) -> None:
    await _in_front(bench).call(lambda chat: _export(chat, markdown_export.export_markdown, "md"))


async def export_json(bench: Workbench) -> None:
    await _in_front(bench).call(lambda chat: _export(chat, archive.export_json, "json"))


async def delete(bench: Workbench) -> None:
    session = await _in_front(bench).call(_saved)
    await bench.chat.call(lambda chat: chat.require_idle())
    if await confirm(bench, "Delete this session for good?", session.title):
        await bench.chat.call(lambda chat: chat.switch_to(None, discard=True))
        await bench.chat.call(lambda chat: delete_session(chat.wiring.db, session.id))
        bench.tab.status_line.hint("Deleted")
        for run in await bench.chat.call(lambda chat: started_by(chat.wiring.db, session.id)):
            bench.toast(f"Run {run.id} has some of its words, until `neo runs remove {run.id}`.")


def _in_front(bench: Workbench) -> ChatTab:
    if bench.tab is not bench.chat:
        raise UsageError("That works on a chat's session, and this tab is a run's.")
    return bench.chat


def _saved(chat: "Chat") -> Summary:
    if not chat.session.log.length:
        raise UsageError("This session is still empty.")
    return find_session(chat.wiring.db, chat.session.log.id)


def _export(chat: "Chat", render: Callable[[Database, Summary], str], suffix: str) -> None:
    session = _saved(chat)
    names = (f"neo-{session.id}{f'-{number}' * (number > 1)}.{suffix}" for number in count(1))
    path = next(path for name in names if not (path := Path(chat.place.cwd, name)).exists())
    write_private(path, render(chat.wiring.db, session).encode())
    chat.emit(Info(f"Exported to `{path.name}`."))
