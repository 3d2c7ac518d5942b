"""Every action of the shell, with its key. Each names a function in `actions.py`."""

import re

from msgspec import Struct
from textual.binding import Binding
from textual.keys import Keys

from neo_tui.config.errors import ConfigError, did_you_mean
from neo_tui.config.layers import Config


class KeyAction(Struct, frozen=True):
    title: str
    key: str = ""  # Avoid the keys of tmux and readline.


ACTIONS = {
    "help": KeyAction("Show the keys and commands", "f1"),
    "palette": KeyAction("List every action", "f2"),
    "find": KeyAction("Find in this session", "f3"),
    "diff": KeyAction("View the branch's changes and findings", "f4"),
    "runs": KeyAction("Show the background runs", "f5"),
    "next_pane": KeyAction("Move to the next pane", "f6"),
    "previous_tab": KeyAction("Go to the previous tab", "f7"),
    "next_tab": KeyAction("Go to the next tab", "f8"),
    "sidebar": KeyAction("Show or hide the sidebar", "f9"),
    "new_tab": KeyAction("Open a new chat in a tab", "alt+o"),
    "close_tab": KeyAction("Close this tab", "alt+w"),
    "read_only": KeyAction("Make the chat read-only, or writable again", "shift+tab"),
    "fold": KeyAction("Unfold or fold what is in view", "ctrl+o"),
    "edit_draft": KeyAction("Edit the draft in $EDITOR", "ctrl+g"),
    "suspend": KeyAction("Suspend neo, until fg", "ctrl+z"),
    "open_file": KeyAction("Open a file"),
    "open_mention": KeyAction("Open a path:line from the transcript"),
    "turn_edits": KeyAction("View the last turn's edits"),
    "supervisor": KeyAction("Open the supervisor"),
    "copy_reply": KeyAction("Copy the last reply"),
    "resume": KeyAction("Reopen a saved session"),
    "search": KeyAction("Search every saved session"),
    "rewind": KeyAction("Go back to before a message"),
    "fork": KeyAction("Fork from a message"),
    "rename": KeyAction("Rename this session"),
    "export_markdown": KeyAction("Export this session as Markdown"),
    "export_json": KeyAction("Export this session as JSON"),
    "drafts": KeyAction("Open the draft comments of a pull request's review"),
    "delete": KeyAction("Delete this session"),
    "revoke": KeyAction("List or revoke the rules that you allowed"),
    "theme": KeyAction("Choose a theme"),
    "mouse": KeyAction("Let the terminal have the mouse, or take it back"),
    "quit": KeyAction("Leave neo"),
}
# The slash commands that need the screen. The chat handles the rest.
COMMANDS = {
    **{name: name for name in ("help", "diff", "runs", "resume", "search", "rewind", "quit")},
    "exit": "quit",
    "drafts": "drafts",
}
_KEY = re.compile(r"((?:alt\+|ctrl\+|shift\+|super\+)*)(.+)")
_COMPOSER_KEYS = ("enter", "escape", "tab", "backspace", "space", "up", "down", "left", "right")


def resolve_keys(config: Config) -> dict[str, str]:
    """Return each action's key, with the user's settings applied. `none` unbinds a key."""
    keys = {name: action.key for name, action in ACTIONS.items()}
    if not config.settings.keys:
        return keys
    keys |= {binding.id: binding.key for binding in viewer_bindings() if binding.id}
    chosen = {name: _normalize_keys(key) for name, key in config.settings.keys.items()}
    known, keys = (
        list(keys),
        keys | {name: "" if key == "none" else key for name, key in chosen.items()},
    )
    for name in chosen:
        problem = (
            _find_key_problem(name, keys)
            if name in known
            else f"is no action.{did_you_mean(name, known)}"
        )
        if problem:
            raise ConfigError(f"{config.origins['keys', name]}: `keys.{name}` {problem}")
    return keys


def viewer_bindings() -> list[Binding]:
    from neo_tui.tui.viewer.viewer import Viewer

    return [binding for binding in Viewer.BINDINGS if isinstance(binding, Binding)]


def _normalize_keys(keys: str) -> str:
    """Return the keys as Textual spells them. Case matters only in a single letter."""
    each = "".join(keys.split()).split(",")
    return ",".join(key if len(key) == 1 else key.lower() for key in each)


def _find_key_problem(name: str, keys: dict[str, str]) -> str | None:
    for key in filter(None, keys[name].split(",")):
        held, last = found.groups() if (found := _KEY.fullmatch(key)) else ("", "")
        if not (len(last) == 1 or last in {each.value for each in Keys}):
            return f"is not a key: {key!r}. Write it like f5, ctrl+t or alt+k."
        if name in ACTIONS and not held and (len(last) == 1 or last in _COMPOSER_KEYS):
            return f"cannot be {key}, which the composer needs. Add ctrl+ or alt+."
        if other := next((n for n, k in keys.items() if n != name and key in k.split(",")), None):
            return f"is {key}, and so is `{other}`. Give that another key, or none."
    return None
