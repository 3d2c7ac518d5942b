"""The names of the native slash commands, which are needed before the first paint.

A new command is one line here, and one case in `Chat._run_command`.
"""

from msgspec import Struct

PREFIX_HELP = (
    ("@path, @path:10-40", "Attach a file, some of its lines, or an image"),
    ("$name", "Apply a skill"),
    ("!command", "Run it now. The output goes with your next message"),
)


class SlashCommand(Struct, frozen=True):
    description: str
    reserved: bool = True  # If not, a phase, a skill or a pipeline may take its name.


COMMANDS = {
    "help": SlashCommand("Show the keys and commands"),
    "clear": SlashCommand("Start a new session, and keep this one"),
    "resume": SlashCommand("Reopen a saved session"),
    "search": SlashCommand("Search every saved session"),
    "undo": SlashCommand("Take back the last turn's edits"),
    "redo": SlashCommand("Take back an undo"),
    "rewind": SlashCommand("Go back to before a message: files, conversation or both"),
    "fork": SlashCommand("Go on in a copy of this session, from any message", reserved=False),
    "rename": SlashCommand("Give this session a title", reserved=False),
    "export": SlashCommand("Write this session to a file: md or json", reserved=False),
    "diff": SlashCommand("View the branch's changes, or a file"),
    "drafts": SlashCommand("Edit and submit a pull request's draft review"),
    "run": SlashCommand("Hand work to an agent or a pipeline, in the background"),
    "runs": SlashCommand("Show the background runs"),
    "inbox": SlashCommand("Answer what needs you"),
    "model": SlashCommand("Switch to another model"),
    "compact": SlashCommand("Summarise the conversation to make room"),
    "context": SlashCommand("Show what fills the model's window"),
    "memory": SlashCommand("List or search the notes, or add one: add TEXT"),
    "cost": SlashCommand("Show what was spent"),
    "quit": SlashCommand("Leave neo"),
    "exit": SlashCommand("Leave neo"),
}
RESERVED_NAMES = [name for name, command in COMMANDS.items() if command.reserved]
