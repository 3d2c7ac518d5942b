"""The gate's three answers."""

from msgspec import Struct


class Allow(Struct, frozen=True):
    pass


class Ask(Struct, frozen=True):
    reason: str
    rules: tuple[str, ...] = ()  # that would let this through from now on
    code: tuple[str, ...] = ()  # the keys of the commands whose workspace code a yes agrees to


class Deny(Struct, frozen=True):
    reason: str


Verdict = Allow | Ask | Deny


def strictest(*verdicts: Verdict) -> Verdict:
    """Several questions become one, which leaves out none of their reasons."""
    if denial := next((each for each in verdicts if isinstance(each, Deny)), None):
        return denial
    if not (asks := [each for each in verdicts if isinstance(each, Ask)]):
        return Allow()
    rules = [rule for ask in asks for rule in ask.rules] if all(ask.rules for ask in asks) else []
    code = tuple(key for ask in asks for key in ask.code)
    return Ask(" ".join(ask.reason for ask in asks), tuple(dict.fromkeys(rules)), code)
