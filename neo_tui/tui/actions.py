"""The function behind each action in `keymap.py`, found by the action's name."""

from collections.abc import Callable
from functools import partial
from inspect import isawaitable, signature
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from neo_tui.agent.messages import Prompt, Reply
from neo_tui.chat import markdown_export, undo
from neo_tui.chat.commands import COMMANDS as CHAT_COMMANDS
from neo_tui.chat.events import CommandReply
from neo_tui.chat.pickers import list_messages
from neo_tui.chat.review.subjects import file_subject, turn_subject
from neo_tui.chat.undo import last_edits
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import write_private
from neo_tui.runs.store import list_chat_runs
from neo_tui.safety.consents import read_saved_rules
from neo_tui.session import manage
from neo_tui.session.catalog import SessionSummary, find_session, rename_session
from neo_tui.session.events import SavedEntry
from neo_tui.session.manage import delete_session, fork_session
from neo_tui.session.store import END_POSITION
from neo_tui.store.database import Database
from neo_tui.tui.keymap import ACTIONS, COMMANDS, resolve_keys, viewer_bindings
from neo_tui.tui.render.palette import PALETTES, apply_palette
from neo_tui.tui.screens.dialog import confirm
from neo_tui.tui.screens.help import Help
from neo_tui.tui.screens.picker import Choice, PickerSource, Preview, pick, pick_from
from neo_tui.tui.screens.runs_board import show_runs_board
from neo_tui.tui.screens.session_search import find, open_session, resume, search  # noqa: F401
from neo_tui.tui.tabs.chat_tab import ChatTab
from neo_tui.tui.textual_compat import patches
from neo_tui.tui.viewer.loader import file_source
from neo_tui.tui.workbench import Workbench

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

# A stray word may match any row of the palette. These actions cost money or leave neo.
_NEEDS_CONFIRMATION = (
    ACTIONS["quit"].title,
    ACTIONS["suspend"].title,
    CHAT_COMMANDS["compact"].description,
)


async def fork(bench: Workbench) -> None:
    """Fork the session after a reply, or before a user's message, which becomes the draft."""
    session = await _require_chat_tab(bench).call(_require_saved_session)
    await bench.chat.call(lambda chat: chat.require_idle())
    await bench.chat.call(lambda chat: chat.require_saved())
    if chosen := await pick_message(bench, "Fork from", [Prompt, Reply]):
        typed = chosen.entry.typed if isinstance(chosen.entry, Prompt) else ""
        stop = chosen.position + (not typed)
        id = await bench.chat.call(
            lambda chat: fork_session(chat.runtime.db, chat.project, session, stop)
        )
        await open_session(bench, id)
        bench.chat.composer.restore_draft(typed)


async def rewind(bench: Workbench) -> None:
    await _require_chat_tab(bench).call(lambda chat: chat.require_idle())
    if chosen := await pick_message(bench, "Go back to before", [Prompt]):
        bench.uncover_transcript()
        await bench.chat.call(lambda chat: undo.rewind(chat, chosen.position))


async def revoke(bench: Workbench) -> None:
    given = await bench.chat.call(lambda chat: list(chat.runtime.approvals.gate.given))
    saved = await bench.chat.call(lambda chat: read_saved_rules(chat.project))
    rules = dict.fromkeys([*saved, *given])
    choices = [Choice(rule, rule, "always" if rule in saved else "this chat") for rule in rules]
    rule = await pick(bench, "Revoke a rule", choices, "You have allowed nothing here.")
    if rule and await confirm(bench, "Revoke this rule?", rule):
        await bench.chat.call(lambda chat: chat.runtime.approvals.revoke(rule))
        bench.tab.status_line.hint("Revoked")


async def pick_message(
    bench: Workbench, title: str, kinds: list[type[Prompt | Reply]]
) -> SavedEntry | None:
    def up_to(chat: "Chat", each: SavedEntry) -> Preview:
        return Preview(chat.session.log.read(stop=each.position + 1, last=12), chat.project.cwd)

    messages = await bench.chat.call(lambda chat: list_messages(chat.session.log, kinds))
    choices = [
        Choice(each, line, "you" if isinstance(each.entry, Prompt) else "reply")
        for line, each in messages
    ]
    return await pick(
        bench, title, choices, preview=lambda each: bench.chat.call(lambda chat: up_to(chat, each))
    )


async def rename(bench: Workbench) -> None:
    session = await _require_chat_tab(bench).call(_require_saved_session)

    async def as_typed(typed: str, _: bool) -> list[Choice[str]]:
        return [Choice(typed, f"Call it {typed}")] if typed.strip() else []

    source = PickerSource("What should this session be called?", as_typed, empty=session.title)
    if not (title := await pick_from(bench, source)):
        return

    def retitle(chat: "Chat") -> None:
        rename_session(chat.runtime.db, session.id, title)
        chat.session.log.title = _require_saved_session(chat).title
        chat.publish_status()

    await bench.chat.call(retitle)
    bench.tab.status_line.hint("Renamed")


async def export_markdown(bench: Workbench) -> None:
    await _require_chat_tab(bench).call(
        lambda chat: _export(chat, markdown_export.export_markdown, "md")
    )


async def export_json(bench: Workbench) -> None:
    await _require_chat_tab(bench).call(lambda chat: _export(chat, manage.export_json, "json"))


async def delete(bench: Workbench) -> None:
    session = await _require_chat_tab(bench).call(_require_saved_session)
    await bench.chat.call(lambda chat: chat.require_idle())
    if await confirm(bench, "Delete this session for good?", session.title):
        await bench.chat.call(lambda chat: chat.switch_to(None, discard=True))
        await bench.chat.call(lambda chat: delete_session(chat.runtime.db, session.id))
        bench.tab.status_line.hint("Deleted")
        for run in await bench.chat.call(lambda chat: list_chat_runs(chat.runtime.db, session.id)):
            bench.toast(f"Run {run.id} has some of its words, until `neo runs remove {run.id}`.")


def _require_chat_tab(bench: Workbench) -> ChatTab:
    if bench.tab is not bench.chat:
        raise UsageError("That works on a chat's session, and this tab is a run's.")
    return bench.chat


def _require_saved_session(chat: "Chat") -> SessionSummary:
    if not chat.session.log.length:
        raise UsageError("This session is still empty.")
    return find_session(chat.runtime.db, chat.session.log.id)


def _export(chat: "Chat", render: Callable[[Database, SessionSummary], str], suffix: str) -> None:
    session = _require_saved_session(chat)
    names = (
        f"neo-{session.id}{f'-{number}' if number > 1 else ''}.{suffix}" for number in count(1)
    )
    path = next(path for name in names if not (path := Path(chat.project.cwd, name)).exists())
    write_private(path, render(chat.runtime.db, session).encode())
    chat.emit(CommandReply(f"Exported to `{path.name}`."))


async def perform_action(name: str, bench: Workbench, argument: str = "") -> None:
    """Run the named action. A second parameter gets the text typed after its slash command."""
    action = globals()[name]
    done = action(*[bench, argument][: len(signature(action).parameters)])
    if isawaitable(done):
        await done


async def palette(bench: Workbench) -> None:
    keys = resolve_keys(bench.chat.launch.config)
    slashes = {action: f"/{name}" for name, action in reversed(COMMANDS.items())}
    choices = [
        Choice(
            partial(perform_action, name, bench), action.title, keys[name] or slashes.get(name, "")
        )
        for name, action in ACTIONS.items()
        if name != "palette"
    ]
    choices += [
        Choice(partial(_run_slash_command, bench, name), command.description, f"/{name}")
        for name, command in CHAT_COMMANDS.items()
        if name not in COMMANDS
    ]
    viewing = [
        Choice(
            partial(_run_viewer_action, bench, each.action),
            each.description,
            keys.get(each.id or "", each.key),
        )
        for each in (viewer_bindings() if bench.panes.viewing else ())
    ]
    rows = [Choice(each, each.title, each.note) for each in choices + viewing]
    chosen = await pick(bench, "Actions", rows)
    if chosen and (
        chosen.title not in _NEEDS_CONFIRMATION or await confirm(bench, f"{chosen.title}?")
    ):
        await chosen.value()


async def _run_slash_command(bench: Workbench, name: str) -> None:
    bench.select_tab(bench.chat)
    if name == "run":  # It means nothing without its arguments.
        bench.chat.composer.restore_draft("/run developer ")
    else:
        bench.chat.submit(f"/{name}")


async def _run_viewer_action(bench: Workbench, action: str) -> None:
    if viewer := bench.panes.viewer:
        viewer.focus()
        if not await bench.app.run_action(action, viewer):
            bench.toast("That does not apply to what is under the viewer's cursor.")


def help(bench: Workbench) -> None:
    bench.app.push_screen(Help(bench.chat.launch, bench.palette))


async def quit(bench: Workbench) -> None:
    reasons = bench.list_quit_warnings()
    if not reasons or await confirm(bench, "Leave neo anyway?", "\n".join(reasons)):
        bench.app.exit()


def suspend(bench: Workbench) -> None:
    bench.app.action_suspend_process()


async def new_tab(bench: Workbench) -> None:
    await bench.add_chat()


async def close_tab(bench: Workbench) -> None:
    await bench.close(bench.tab)


def next_tab(bench: Workbench) -> None:
    bench.cycle_tab(1)


def previous_tab(bench: Workbench) -> None:
    bench.cycle_tab(-1)


def sidebar(bench: Workbench) -> None:
    bench.panes.toggle_sidebar()


def next_pane(bench: Workbench) -> None:
    bench.panes.focus_next()


async def drafts(bench: Workbench, id: str) -> None:
    await bench.panes.open_draft(id)


async def diff(bench: Workbench, path: str) -> None:
    await (
        bench.panes.open_mention(path.removeprefix("@"), None)
        if path
        else bench.panes.open_changes()
    )


async def turn_edits(bench: Workbench) -> None:
    changes = await bench.chat.call(lambda chat: list(last_edits(chat.session.log).values()))
    checkpoints = await bench.chat.call(lambda chat: chat.runtime.checkpointer.checkpoints)
    await bench.panes.view(partial(turn_subject, checkpoints, changes, bench.project.root))


async def open_file(bench: Workbench) -> None:
    source = file_source(file_subject(bench.project.root, ""), bench.panes.run_in_thread)
    if path := await pick_from(bench, source):
        await bench.panes.open_changes(path)


async def open_mention(bench: Workbench) -> None:
    mentions = bench.tab.transcript.mentions()
    choices = [Choice(mention, f"{mention[0]}:{mention[1]}") for mention in mentions]
    if chosen := await pick(bench, "Open", choices, "The transcript names no path:line."):
        await bench.panes.open_mention(*chosen)


async def runs(bench: Workbench) -> None:
    await show_runs_board(bench)


async def supervisor(bench: Workbench, name: str) -> None:
    from neo_tui.tui.tabs.supervisor_tab import open_supervisor

    await open_supervisor(bench, name)


def fold(bench: Workbench) -> None:
    bench.tab.transcript.toggle_folds()


async def edit_draft(bench: Workbench) -> None:
    from neo_tui.tui import editor

    await editor.edit_draft(bench.tab.composer)


async def read_only(bench: Workbench) -> None:
    if bench.tab is bench.chat:
        await bench.chat.call(lambda chat: chat.toggle_read_only())


async def copy_reply(bench: Workbench) -> None:
    entries = await bench.tab.read(bench.tab.transcript.oldest, END_POSITION)
    texts = [
        each.entry.text for each in entries if isinstance(each.entry, Reply) and each.entry.text
    ]
    if not texts:
        raise UsageError("There is no reply to copy yet.")
    bench.copy(texts[-1])


async def theme(bench: Workbench) -> None:
    choices = [
        Choice(each, name, "in use" if each is bench.palette else "")
        for name, each in PALETTES.items()
    ]
    if chosen := await pick(bench, "Theme", choices):
        apply_palette(bench.app, chosen)
        bench.set_palette(chosen)
        bench.tab.status_line.hint(f"To keep it, set theme: {chosen.name}")


def mouse(bench: Workbench) -> None:
    captured = patches.toggle_mouse(bench.app)
    bench.tab.status_line.hint(f"The mouse is {'neo' if captured else 'the terminal'}'s")
