"""Spare the start Textual's command palette, which neo turns off, and the widgets that it loads."""

import sys
from types import ModuleType

# Textual's app and themes import these, and use them only once its palette is opened.
_STUBBED_NAMES = "CommandListItem CommandPalette DiscoveryHit Hit Hits Provider SimpleProvider"


def install() -> None:
    """Before Textual is imported, and for neo's own process only."""
    stand_in = ModuleType("textual.command")
    vars(stand_in).update(dict.fromkeys(_STUBBED_NAMES.split(), object))
    sys.modules.setdefault(stand_in.__name__, stand_in)
