"""The native slash commands. A new one is a function in `chat/`, and one line in the table."""

from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from neo_tui.config.errors import UsageError

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat

NEEDS_INTERACTIVE_SHELL = "That command works only in the shell. Run `neo` to open it."
PREFIX_HELP = (
    ("@path, @path:10-40", "Attach a file, some of its lines, or an image"),
    ("$name", "Apply a skill"),
    ("!command", "Run it now. The output goes with your next message"),
)


class SlashCommand(Struct, frozen=True):
    description: str
    # As `module:function`, since the names are needed before the first paint. A command with none
    # belongs to the front ends, which never pass it on.
    function: str = ""

    async def run(self, chat: "Chat", arguments: str) -> None:
        if not self.function:
            raise UsageError(NEEDS_INTERACTIVE_SHELL)
        module, name = self.function.split(":")
        await getattr(import_module(f"neo_tui.chat.{module}"), name)(chat, arguments)


COMMANDS = {
    "help": SlashCommand("Show the keys and commands"),
    "clear": SlashCommand(
        "Start a new session, and keep this one", "command_handlers:clear_command"
    ),
    "resume": SlashCommand("Reopen a saved session"),
    "search": SlashCommand("Search every saved session"),
    "undo": SlashCommand("Take back the last turn's edits", "undo:undo_command"),
    "redo": SlashCommand("Take back an undo", "undo:redo_command"),
    "rewind": SlashCommand("Go back to before a message: files, conversation or both"),
    "diff": SlashCommand("View the branch's changes, or a file", "command_handlers:diff_command"),
    "drafts": SlashCommand(
        "Edit and submit a pull request's draft review", "review.drafts:drafts_command"
    ),
    "run": SlashCommand(
        "Hand work to an agent or a pipeline, in the background", "runs:run_command"
    ),
    "runs": SlashCommand("Show the background runs", "runs:runs_command"),
    "inbox": SlashCommand("Answer what needs you", "runs:inbox_command"),
    "model": SlashCommand("Switch to another model", "command_handlers:model_command"),
    "compact": SlashCommand(
        "Summarise the conversation to make room", "command_handlers:compact_command"
    ),
    "context": SlashCommand(
        "Show what fills the model's window", "command_handlers:context_command"
    ),
    "memory": SlashCommand(
        "List or search the notes, or add one: add TEXT", "command_handlers:memory_command"
    ),
    "cost": SlashCommand("Show what was spent", "command_handlers:cost_command"),
    "quit": SlashCommand("Leave neo"),
    "exit": SlashCommand("Leave neo"),
}
