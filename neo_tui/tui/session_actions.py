"""The rarer things to do with the session on screen: fork, rewind, rename, export, delete."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.chat import undo
from neo_tui.chat.events import Info
from neo_tui.chat.markdown_export import export_markdown
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import write_private
from neo_tui.config.wording import one_line
from neo_tui.safety.saved_rules import saved_rules
from neo_tui.session.archive import export_json
from neo_tui.session.catalog import Summary, find_session, rename_session
from neo_tui.session.events import Recorded
from neo_tui.session.housekeeping import delete_session, fork_session
from neo_tui.session.questions import Question
from neo_tui.session.words import fold
from neo_tui.store.database import Database
from neo_tui.tui.chat_view import ChatView
from neo_tui.tui.opening import open_session
from neo_tui.tui.picker import Choice, Picker, Preview, Source

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def fork(view: ChatView) -> None:
    """From a reply, the fork ends with it. From a message of the person's, they can reword it."""
    session = await view.link.call(_saved)
    await view.link.call(lambda chat: chat.require_idle())
    if chosen := await pick_message(view, "Fork from", [Prompt, Reply]):
        typed = chosen.entry.typed if isinstance(chosen.entry, Prompt) else ""
        stop = chosen.position + (not typed)
        id = await view.link.call(
            lambda chat: fork_session(chat.wiring.db, chat.place, session, stop)
        )
        await open_session(view, id)
        view.composer.give_back(typed)


async def rewind(view: ChatView) -> None:
    await view.link.call(lambda chat: chat.require_idle())
    if chosen := await pick_message(view, "Go back to before", [Prompt]):
        await view.link.call(lambda chat: undo.rewind(chat, chosen.position))


async def revoke(view: ChatView) -> None:
    rules = await view.link.call(lambda chat: saved_rules(chat.place))

    async def find(typed: str, _: bool) -> list[Choice[str]]:
        return [Choice(rule, rule) for rule in rules if typed in rule]

    source = Source[str]("Revoke a rule", find, empty="No rule is saved for this repository.")
    if rule := await view.app.push_screen_wait(Picker(source, view.transcript.palette)):
        await view.link.call(lambda chat: chat.wiring.approvals.revoke(rule))
        view.status_line.hint("Revoked")


async def pick_message(
    view: ChatView, title: str, kinds: list[type[Prompt | Reply]]
) -> Recorded | None:
    def listing(chat: "Chat") -> list[tuple[str, Choice[Recorded]]]:
        choices = []
        for each in reversed(chat.session.log.read(kinds=kinds)):
            entry = each.entry
            assert isinstance(entry, Prompt | Reply)
            text, who = (entry.typed, "you") if isinstance(entry, Prompt) else (entry.text, "reply")
            if line := one_line(text, 200):
                choices.append((fold(line), Choice(each, line, who)))
        return choices

    async def find(typed: str, _: bool) -> list[Choice[Recorded]]:
        return [choice for line, choice in choices if fold(typed) in line]

    def up_to(chat: "Chat", each: Recorded) -> Preview:
        return Preview(chat.session.log.read(stop=each.position + 1, last=12), chat.place.cwd)

    choices = await view.link.call(listing)
    source = Source[Recorded](
        title, find, lambda each: view.link.call(lambda chat: up_to(chat, each))
    )
    return await view.app.push_screen_wait(Picker(source, view.transcript.palette))


async def rename(view: ChatView) -> None:
    session = await view.link.call(_saved)
    title = str(await view.ask(Question("What should this session be called?", (), session.title)))

    def retitle(chat: "Chat") -> None:
        rename_session(chat.wiring.db, session.id, title)
        chat.session.log.title = _saved(chat).title
        chat.publish()

    await view.link.call(retitle)
    view.status_line.hint("Renamed")


async def export_as_markdown(view: ChatView) -> None:
    await view.link.call(lambda chat: _export(chat, export_markdown, "md"))


async def export_as_json(view: ChatView) -> None:
    await view.link.call(lambda chat: _export(chat, export_json, "json"))


async def delete(view: ChatView) -> None:
    session = await view.link.call(_saved)
    question = Question(
        "Delete this session for good?", ("Keep it", "Delete it"), session.title, takes_words=False
    )
    if await view.ask(question) == 1:
        await view.link.call(lambda chat: chat.switch_to(None))
        await view.link.call(lambda chat: delete_session(chat.wiring.db, session.id))
        view.status_line.hint("Deleted")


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
