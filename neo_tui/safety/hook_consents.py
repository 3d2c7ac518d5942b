"""Where the person has agreed that each hook runs. The answers are kept with a repository's trust,
so `neo trust --revoke` takes them back."""

from typing import Literal

from msgspec.structs import astuple

from neo_tui.config.settings import Hook, HookSettings

Side = Literal["inside", "outside"]


def consent_to(hook: Hook, side: Side) -> dict[str, str]:
    """Return the value to trust so that a hook runs on one side of the sandbox."""
    return {f"hook `{hook.command}`": f"runs {side} the sandbox"}


def outside_consents(settings: HookSettings) -> dict[str, str]:
    """Return the values to trust for all the hooks that have `outside: true`."""
    consents: dict[str, str] = {}
    for hooks in astuple(settings):
        for hook in hooks:
            if hook.outside:
                consents |= consent_to(hook, "outside")
    return consents
