"""Judge what one command wants beyond the sandbox."""

import os

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.paths import Place, real
from neo_tui.safety.actions import Execute
from neo_tui.safety.allowances import Allowances
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.grant import Access
from neo_tui.safety.guards import Guards
from neo_tui.safety.needs import Needs, short_name
from neo_tui.safety.offers import offer_to_widen
from neo_tui.safety.reach import Reach
from neo_tui.safety.read_only import secrets_read
from neo_tui.safety.rules import allows, without_timer
from neo_tui.safety.shell import Command, Script
from neo_tui.safety.verdicts import Allow, Ask, Deny, Verdict, strictest

_REASONS = {
    "git": "It may change this repository's history, index and branches.",
    "outside": "Full access: it runs outside the sandbox, with all your files, keys and network.",
}


class Widening(Struct, frozen=True):
    place: Place
    guards: Guards
    allowances: Allowances
    action: Execute
    script: Script
    access: Access

    def needs(self) -> Needs:
        """All that the command gets if it is let through."""
        by_rule = Needs(git=self._has_rule("git"), outside=self._has_rule("outside"))
        return self._wanted() | by_rule | self.allowances.standing()

    def verdict(self) -> Verdict:
        wanted = self._wanted()
        if wanted.outside or self._has_rule("outside"):
            return self._by_command("outside")
        git = self._by_command("git") if wanted.git else Allow()
        missing = self.allowances.missing(wanted)
        return strictest(git, ask_for(missing, self.place, self.access))

    def _wanted(self) -> Needs:
        """`cat .env` says what it needs, and so gets the question that `read_file` would."""
        names = [name for command in self.script.commands for name in secrets_read(command)]
        files = (self.place.cwd / os.path.expanduser(name) for name in names if name.isprintable())  # noqa: PTH111
        paths = [real(file) for file in files if os.path.isfile(file)]  # noqa: PTH113
        shown = frozenset(path for path in paths if str(path).isprintable())
        return replace(self.action.needs, paths=self.action.needs.paths | shown)

    def _by_command(self, need: str) -> Verdict:
        if self.access is Access.READ:
            return Deny(f"This agent is read-only, so it cannot have `{need}`.")
        if self.access is Access.ASK:
            return Ask(f"This turn is read-only. {_REASONS[need]}")
        if self._has_rule(need) or (need == "git" and isinstance(self.place, ClonePlace)):
            return Allow()
        offers = [offer_to_widen(command) for command in self._uncovered(need)]
        if not self.script.plain or None in offers:
            return Ask(_REASONS[need])
        return Ask(_REASONS[need], tuple(dict.fromkeys(f"{need}:{each}" for each in offers)))

    def _has_rule(self, need: str) -> bool:
        rules = self.allowances.prefixes(need)
        return (
            self.access is Access.WRITE
            and self.script.plain
            and any(allows(rules, command) for command in self.script.commands)
            and not self._uncovered(need)
        )

    def _uncovered(self, need: str) -> list[Command]:
        """The whole script shares a need, so each part must have a rule or be harmless."""
        rules, reach = self.allowances.prefixes(need), Reach(self.place, self.guards)
        return [
            bare
            for command in self.script.commands
            if (reach.doubt(bare := without_timer(command)) or self._moves_away(bare))
            and not allows(rules, command)
        ]

    def _moves_away(self, command: Command) -> bool:
        """In another folder, the same words may act on a repository that a command has made."""
        home = (self.place.cwd, self.place.root)
        return command[0].text == "cd" and real(self.place.cwd / command[-1].text) not in home


def ask_for(missing: Needs, place: Place, access: Access) -> Ask | Allow:
    use = "read and change" if access is Access.WRITE else "read"
    wishes = [
        *(f"reach {host}" for host in sorted(missing.hosts)),
        *(f"use port {port} of this machine" for port in sorted(missing.ports)),
        *(f"{use} {short_name(path, place.root)}" for path in sorted(missing.paths)),
    ]
    if not wishes:
        return Allow()
    return Ask(f"It wants to {', and to '.join(wishes)}.", tuple(missing.rules(place.root)))
