"""The rules that a person chose to always allow in a repository."""

from collections.abc import Iterable

from neo_tui.config.paths import Place
from neo_tui.safety.consents import change_consents, read_consents


def saved_rules(place: Place) -> tuple[str, ...]:
    return read_consents(place, "rules")


def save_rules(place: Place, rules: Iterable[str]) -> None:
    change_consents(place, "rules", lambda saved: (*saved, *rules))


def revoke_rule(place: Place, rule: str) -> None:
    change_consents(place, "rules", lambda saved: (each for each in saved if each != rule))
