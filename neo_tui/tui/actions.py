"""What each action of `keymap.py` does. A new one is a function here, and one line there."""

from functools import partial
from inspect import isawaitable, signature

from neo_tui.agent.messages import Reply
from neo_tui.chat.commands import COMMANDS as CHAT_COMMANDS
from neo_tui.chat.review.subjects import file_subject, turn_subject
from neo_tui.chat.undo import last_edits
from neo_tui.config.errors import UsageError
from neo_tui.session.log import END
from neo_tui.tui import textual_fixes
from neo_tui.tui.board import show_board
from neo_tui.tui.dialog import confirm
from neo_tui.tui.help import Help
from neo_tui.tui.keymap import ACTIONS, COMMANDS, keys_of, viewer_bindings
from neo_tui.tui.lookup import find, resume, search  # noqa: F401
from neo_tui.tui.picker import Choice, pick, pick_from
from neo_tui.tui.render.palette import PALETTES
from neo_tui.tui.session_actions import (  # noqa: F401
    delete,
    export_json,
    export_markdown,
    fork,
    rename,
    revoke,
    rewind,
)
from neo_tui.tui.theme import apply_palette
from neo_tui.tui.viewer.choices import file_source
from neo_tui.tui.workbench import Workbench

# A word typed into the palette may match any row. These would spend, or hand the keys to a shell.
_CONFIRMED = (
    ACTIONS["quit"].title,
    ACTIONS["suspend"].title,
    CHAT_COMMANDS["compact"].description,
)


async def perform(name: str, bench: Workbench, argument: str = "") -> None:
    """An action with a second parameter gets what was typed after its slash command."""
    action = globals()[name]
    done = action(*[bench, argument][: len(signature(action).parameters)])
    if isawaitable(done):
        await done


async def palette(bench: Workbench) -> None:
    keys = keys_of(bench.chat.launch.config)
    slashes = {action: f"/{name}" for name, action in reversed(COMMANDS.items())}
    choices = [
        Choice(partial(perform, name, bench), action.title, keys[name] or slashes.get(name, ""))
        for name, action in ACTIONS.items()
        if name != "palette"
    ]
    choices += [
        Choice(partial(_command, bench, name), command.description, f"/{name}")
        for name, command in CHAT_COMMANDS.items()
        if name not in COMMANDS
    ]
    viewing = [
        Choice(
            partial(_in_viewer, bench, each.action),
            each.description,
            keys.get(each.id or "", each.key),
        )
        for each in (viewer_bindings() if bench.panes.viewing else ())
    ]
    rows = [Choice(each, each.title, each.note) for each in choices + viewing]
    chosen = await pick(bench, "Actions", rows)
    if chosen and (chosen.title not in _CONFIRMED or await confirm(bench, f"{chosen.title}?")):
        await chosen.value()


async def _command(bench: Workbench, name: str) -> None:
    bench.choose(bench.chat)
    if name == "run":  # It means nothing without its arguments.
        bench.chat.composer.give_back("/run developer ")
    else:
        bench.chat.submit(f"/{name}")


async def _in_viewer(bench: Workbench, action: str) -> None:
    if viewer := bench.panes.viewer:
        viewer.focus()
        if not await bench.app.run_action(action, viewer):
            bench.toast("That does not apply to what is under the viewer's cursor.")


def help(bench: Workbench) -> None:
    bench.app.push_screen(Help(bench.chat.launch, bench.palette))


async def quit(bench: Workbench) -> None:
    reasons = bench.reasons_to_stay()
    if not reasons or await confirm(bench, "Leave neo anyway?", "\n".join(reasons)):
        bench.app.exit()


def suspend(bench: Workbench) -> None:
    bench.app.action_suspend_process()


async def new_tab(bench: Workbench) -> None:
    await bench.add_chat()


async def close_tab(bench: Workbench) -> None:
    await bench.close(bench.tab)


def next_tab(bench: Workbench) -> None:
    bench.step(1)


def previous_tab(bench: Workbench) -> None:
    bench.step(-1)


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
    checkpoints = await bench.chat.call(lambda chat: chat.wiring.recorder.checkpoints)
    await bench.panes.view(partial(turn_subject, checkpoints, changes, bench.place.root))


async def open_file(bench: Workbench) -> None:
    source = file_source(file_subject(bench.place.root, ""), bench.panes.off_loop)
    if path := await pick_from(bench, source):
        await bench.panes.open_changes(path)


async def open_mention(bench: Workbench) -> None:
    mentions = bench.tab.transcript.mentions()
    choices = [Choice(mention, f"{mention[0]}:{mention[1]}") for mention in mentions]
    if chosen := await pick(bench, "Open", choices, "The transcript names no path:line."):
        await bench.panes.open_mention(*chosen)


async def runs(bench: Workbench) -> None:
    await show_board(bench)


async def supervisor(bench: Workbench, name: str) -> None:
    from neo_tui.tui.supervision.tab import open_supervisor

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
    entries = await bench.tab.read(bench.tab.transcript.oldest, END)
    texts = [
        each.entry.text for each in entries if isinstance(each.entry, Reply) and each.entry.text
    ]
    if not texts:
        raise UsageError("There is no reply to copy yet.")
    bench.copy(texts[-1])


async def theme(bench: Workbench) -> None:
    choices = [
        Choice(each, name, "in use" * (each is bench.palette)) for name, each in PALETTES.items()
    ]
    if chosen := await pick(bench, "Theme", choices):
        apply_palette(bench.app, chosen)
        bench.set_palette(chosen)
        bench.tab.status_line.hint(f"To keep it, set theme: {chosen.name}")


def mouse(bench: Workbench) -> None:
    captured = textual_fixes.toggle_mouse(bench.app)
    bench.tab.status_line.hint(f"The mouse is {'neo' if captured else 'the terminal'}'s")
