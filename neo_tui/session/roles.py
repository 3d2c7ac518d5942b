"""The roles of a place, checked against the tools that there are."""

from collections.abc import Collection

from neo_tui.config.paths import Place
from neo_tui.role.discovery import Roles, find_roles
from neo_tui.safety.trust import is_trusted


def load_roles(place: Place) -> Roles:
    return find_roles(place, _tool_names, lambda wanted: is_trusted(place, wanted))


def _tool_names() -> Collection[str]:
    from neo_tui.session.toolbox import toolbox  # It is slow, and few files name tools.

    return toolbox()
