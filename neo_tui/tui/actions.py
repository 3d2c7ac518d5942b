"""Everything that the palette offers. A new action is a function, and one line in the table."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from neo_tui.chat.commands import COMMANDS
from neo_tui.tui import lookup, session_actions
from neo_tui.tui.chat_view import ChatView
from neo_tui.tui.picker import Choice, Picker, Source

Run = Callable[[ChatView], Awaitable[object]]


@dataclass(frozen=True)
class Action:
    title: str
    run: Run
    key: str = ""


def _bound(action: str) -> Run:
    return lambda view: view.app.run_action(action)


def _typing(text: str) -> Run:
    async def submit(view: ChatView) -> None:
        view.submit(text)

    return submit


ACTIONS = (
    Action("Find in this session", lookup.find_here, "F3"),
    Action("Fork from a message", session_actions.fork),
    Action("Rename this session", session_actions.rename),
    Action("Export this session as Markdown", session_actions.export_as_markdown),
    Action("Export this session as JSON", session_actions.export_as_json),
    Action("Delete this session", session_actions.delete),
    Action("List or revoke the rules that you always allowed", session_actions.revoke),
    Action("Make the chat read-only, or writable again", _bound("read_only"), "shift+tab"),
    Action("Unfold or fold what is in view", _bound("fold"), "ctrl+o"),
    Action("Edit the draft in $EDITOR", _bound("edit"), "ctrl+g"),
    Action("Switch between light and dark", _bound("switch_theme")),
    *(
        Action(command.description, _typing(f"/{name}"), f"/{name}")
        for name, command in COMMANDS.items()
        if name != "exit"
    ),
)


async def open_palette(view: ChatView) -> None:
    async def find(typed: str, _: bool) -> list[Choice[Action]]:
        return [
            Choice(action, action.title, action.key)
            for action in ACTIONS
            if all(word in f"{action.title} {action.key}".lower() for word in typed.lower().split())
        ]

    picker = Picker(Source[Action]("Actions", find), view.transcript.palette)
    if action := await view.app.push_screen_wait(picker):
        await action.run(view)
