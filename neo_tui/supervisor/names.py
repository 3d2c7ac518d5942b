"""A supervisor's name, and what is called after it."""

import re

from neo_tui.config.errors import UsageError

DEFAULT = "default"


def checked(name: str, noun: str = "supervisor") -> str:
    """It goes into the names of files and units, so it is kept plain."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name.lower()):
        raise UsageError(f"{name[:60]!r} cannot name a {noun}. Use up to 40 of a-z, 0-9, - and _.")
    return name.lower()


def agent_of(name: str) -> str:
    """In the journal and the costs. No agent's name has a colon."""
    return f"supervisor:{name}"


def lock_of(name: str) -> str:
    """Its daemon holds this lock for as long as it lives."""
    return f"supervisor-{name}"
