"""Judge what one command wants beyond the sandbox."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.config.paths import Place, real
from neo_tui.safety.actions import Execute
from neo_tui.safety.agreed_code import MOST_NAMED, key_of, warning_about
from neo_tui.safety.allowances import Allowances
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.destructive import Forms, warning_of
from neo_tui.safety.grant import Access
from neo_tui.safety.guards import Guards
from neo_tui.safety.launches import launches
from neo_tui.safety.needs import Needs, short_name
from neo_tui.safety.offers import offer_to_widen
from neo_tui.safety.reach import Reach
from neo_tui.safety.read_only import secrets_read
from neo_tui.safety.rules import Rule, allows, without_timer
from neo_tui.safety.shell import Command, Script, texts
from neo_tui.safety.verdicts import Allow, Ask, Deny, Verdict, strictest
from neo_tui.safety.workspace_code import Code, WorkspaceCode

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
    forms: Forms
    agreed: Mapping[str, int]  # when workspace code was agreed to: by a command's key, or a rule

    def needs(self) -> Needs:
        """All that the command gets if it is let through."""
        by_rule = Needs(git=self._has_rule("git"), outside=self._has_rule("outside"))
        needs = self._wanted() | by_rule | self.allowances.standing()
        if needs.outside or (needs.git and not isinstance(self.place, ClonePlace)):
            code = Code.join(map(self._code.run_by, self.script.commands))
            return replace(needs, own_path=not code.anything)
        return needs

    def verdict(self) -> Verdict:
        wanted = self._wanted()
        if wanted.outside or self._has_rule("outside"):
            return self._by_command("outside")
        git = self._by_command("git") if wanted.git or self._has_rule("git") else Allow()
        missing = self.allowances.missing(wanted)
        return strictest(git, ask_for(missing, self.place, self.access))

    def harm_to_git(self) -> Verdict:
        """Judge a command that can write `.git` without asking for it, as under Landlock."""
        rules = self._rules("git")
        forms = {form for each in launches(self.script) for form in self.forms.beyond(rules, each)}
        harmful = {form for form in forms if re.search(r"^git |\.git\b", form, re.IGNORECASE)}
        return Ask(warning_of(harmful)) if harmful else Allow()

    @property
    def _code(self) -> WorkspaceCode:
        return WorkspaceCode(self.place, self.forms.config)

    def _rules(self, need: str) -> list[Rule]:
        kinds = (need, "unchecked") if need == "outside" else (need,)
        return [rule for kind in kinds for rule in self.allowances.prefixes(kind)]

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
        if need == "git" and isinstance(self.place, ClonePlace):
            return Allow()
        offers = [offer_to_widen(command) for command in self._uncovered(need)]
        offered = tuple(dict.fromkeys(filter(None, offers)))
        rules = [*self._rules(need), *map(Rule.of, offered)]
        beyond = {form for each in self.script.commands for form in self._beyond(need, rules, each)}
        code = self._ask_about_code(need, rules)
        if self._has_rule(need) and not beyond and not code:
            return Allow()
        reasons = [
            _REASONS[need],
            warning_of(beyond) if beyond else "",
            code.reason if code else "",
        ]
        if beyond or not self.script.plain or None in offers:
            offered = ()
        return Ask(
            " ".join(filter(None, reasons)),
            tuple(f"{need}:{each}" for each in offered),
            code.code if code else (),
        )

    def _beyond(self, need: str, rules: list[Rule], command: Command) -> set[str]:
        """Return what the command does that its rule does not name."""
        forms = self.forms.beyond(rules, command)
        if need == "outside":  # Such as `gh pr create --body-file .env`.
            named = {word for rule in rules if allows([rule], command) for word in rule.words}
            forms |= {word for word in texts(command[1:]) if self._is_guarded_file(word)} - named
        return forms

    def _is_guarded_file(self, word: str) -> bool:
        name = re.split(r"[=@]|^-[A-Za-z]", word)[-1]
        path = self.place.cwd / os.path.expanduser(name)  # noqa: PTH111
        if not os.path.isfile(path) or real(path) in self.allowances.standing().paths:  # noqa: PTH113
            return False
        return self.guards.on_read(real(path)) is not None

    def _ask_about_code(self, need: str, rules: list[Rule]) -> Ask | None:
        """Ask if the script runs code of the workspace that is newer than the last yes to it."""
        changed: list[Path] = []
        keys, is_first = [], False
        for command in map(without_timer, self.script.commands):
            if need == "outside" and allows(self.allowances.prefixes("unchecked"), command):
                continue
            code = self._code.run_by(command)
            if need == "git":  # It stays in the sandbox, and most commits run hooks on new code.
                code = replace(code, anything=False)
            names = [f"{need}:{rule.text}" for rule in rules if allows([rule], command)]
            key = key_of(self.place, need, command, code.files)
            since = max(self.agreed.get(name, 0) for name in (key, *names))
            if newer := list(islice(self._code.changed(code, since), MOST_NAMED + 1)):
                keys.append(key)
                is_first |= not since
                changed += newer if since else sorted(code.files)
        if not keys:
            return None
        return Ask(warning_about(changed, self.place.root, is_first), code=tuple(keys))

    def _has_rule(self, need: str) -> bool:
        rules = self._rules(need)
        return (
            self.access is Access.WRITE
            and self.script.plain
            and any(allows(rules, command) for command in self.script.commands)
            and not self._uncovered(need)
        )

    def _uncovered(self, need: str) -> list[Command]:
        """The whole script shares a need, so each part must have a rule or be harmless."""
        rules, reach = self._rules(need), Reach(self.place, self.guards)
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
