"""Speed up the start by not importing Textual's command palette, which neo turns off."""

import sys
from types import ModuleType

# Textual's app and themes import these, and use them only once its palette is opened.
_STUBBED_NAMES = "CommandListItem CommandPalette DiscoveryHit Hit Hits Provider SimpleProvider"


def install() -> None:
    """Install the stub. Call this before importing Textual, and only in neo's own process."""
    stub = ModuleType("textual.command")
    vars(stub).update(dict.fromkeys(_STUBBED_NAMES.split(), object))
    sys.modules.setdefault(stub.__name__, stub)
