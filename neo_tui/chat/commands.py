"""The native slash commands. A new one is a function in `chat/`, and one line in the table."""

from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from neo_tui.config.errors import UsageError

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

IN_THE_SHELL = "That command works only in the shell. Run `neo` to open it."
SIGILS = (
    ("@path, @path:10-40", "Attach a file, some of its lines, or an image"),
    ("$name", "Apply a skill"),
    ("!command", "Run it now. The output goes with your next message"),
)


class NativeCommand(Struct, frozen=True):
    description: str
    # As `module:function`, since the names are needed before the first paint. A command with none
    # belongs to the front ends, which never pass it on.
    function: str = ""

    async def run(self, chat: "Chat", arguments: str) -> None:
        if not self.function:
            raise UsageError(IN_THE_SHELL)
        module, name = self.function.split(":")
        await getattr(import_module(f"neo_tui.chat.{module}"), name)(chat, arguments)


COMMANDS = {
    "help": NativeCommand("Show the keys and commands"),
    "clear": NativeCommand("Start a new session, and keep this one", "changing_commands:clear"),
    "resume": NativeCommand("Reopen a saved session"),
    "search": NativeCommand("Search every saved session"),
    "undo": NativeCommand("Take back the last turn's edits", "undo:undo"),
    "redo": NativeCommand("Take back an undo", "undo:redo"),
    "rewind": NativeCommand("Go back to before a message: files, conversation or both"),
    "diff": NativeCommand("View the branch's changes, or a file", "showing_commands:diff"),
    "drafts": NativeCommand(
        "Edit and submit a pull request's draft review", "review.drafts:show_as_text"
    ),
    "run": NativeCommand(
        "Hand work to an agent or a pipeline, in the background", "background:run_command"
    ),
    "runs": NativeCommand("Show the background runs", "background:runs_command"),
    "inbox": NativeCommand("Answer what needs you", "background:inbox_command"),
    "model": NativeCommand("Switch to another model", "changing_commands:model"),
    "compact": NativeCommand(
        "Summarise the conversation to make room", "changing_commands:compact"
    ),
    "context": NativeCommand("Show what fills the model's window", "showing_commands:context"),
    "memory": NativeCommand(
        "List or search the notes, or add one: add TEXT", "showing_commands:memory"
    ),
    "cost": NativeCommand("Show what was spent", "showing_commands:cost"),
    "quit": NativeCommand("Leave neo"),
    "exit": NativeCommand("Leave neo"),
}
