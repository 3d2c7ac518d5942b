"""The errors that users can cause. Each message names the cause and, where it can, the remedy."""

from collections.abc import Iterable


class NeoError(Exception):
    """Something failed for a reason that the user can understand and act on."""

    exit_status = 1


class UsageError(NeoError):
    """The command, or what was typed, is wrong."""

    exit_status = 2


class ConfigError(UsageError):
    """A file of settings is wrong."""


def did_you_mean(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """Return a sentence that suggests the nearest choice, with a leading space, or ""."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {prefix}{nearest[0]}?" if nearest else ""
