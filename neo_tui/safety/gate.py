"""The gate: it answers allow, ask or deny for one tool call, and does nothing else."""

import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from neo_tui.config.paths import Place
from neo_tui.config.settings import Permissions, SandboxSettings
from neo_tui.repo.git_config import GitConfig
from neo_tui.safety.actions import (
    Action,
    Confinement,
    Dispatch,
    Execute,
    Read,
    StartServer,
    UseServer,
    Visit,
    Write,
)
from neo_tui.safety.agreed_code import MOST_NAMED, key_of_servers, warning_about
from neo_tui.safety.allowances import LANDLOCK_RULE, Allowances, is_need_rule, rules_of
from neo_tui.safety.clone_place import ClonePlace, source_of
from neo_tui.safety.destructive import Forms
from neo_tui.safety.grant import Access, Grant
from neo_tui.safety.guards import Guards
from neo_tui.safety.launches import launches
from neo_tui.safety.needs import Needs
from neo_tui.safety.reach import UNPROVEN, Reach
from neo_tui.safety.rules import Rule, without_timer
from neo_tui.safety.shell import Command, Script, parse
from neo_tui.safety.unconfined import judge_unconfined
from neo_tui.safety.verdicts import Allow, Ask, Deny, Verdict, strictest
from neo_tui.safety.widening import Widening, ask_for
from neo_tui.safety.workspace_code import Code, WorkspaceCode

_PARTIAL = (
    "Landlock keeps commands from writing outside the workspace. Inside it, they can change .git "
    "and read files such as .env."
)


class Gate:
    def __init__(
        self,
        place: Place,
        permissions: Permissions,
        sandbox: SandboxSettings = SandboxSettings(),  # noqa: B008
        temp: Path | None = None,
    ) -> None:
        self.given: tuple[str, ...] = ()  # the rules from answers and flags, not from settings
        self.agreed: dict[str, int] = {}  # when a command's workspace code was last agreed to
        self._given_at: dict[str, int] = {}
        self._place = place
        self._guards = Guards(place, temp)
        self._permitted = permissions.allow
        self._widened = rules_of(sandbox)
        self._ask = [Rule.of(text) for text in permissions.ask]
        self._deny = [Rule.of(text) for text in permissions.deny]
        self._untrusted: dict[str, str] = {}  # a stranger's code, by the rule that allows it

    def allow(self, rules: Iterable[str]) -> None:
        """Add rules that the person names now, and so for the workspace's code as it is now."""
        now = dict.fromkeys(map(str.strip, rules), time.time_ns())
        self._given_at |= now
        self.remember(now)

    def remember(self, rules: Iterable[str]) -> None:
        """Each is a tool, the first words of a command, or a need such as `host:example.com`."""
        self.given = tuple(dict.fromkeys([*self.given, *map(str.strip, rules)]))

    def revoke(self, rule: str) -> None:
        self.given = tuple(each for each in self.given if each != rule)

    def distrust(self, what: str, rule: str) -> None:
        """Ask from now on before anything that could run code from `what`, until given `rule`."""
        self._untrusted[rule] = what

    def judge(self, tool: str, action: Action | None, grant: Grant) -> Verdict:
        verdict: Verdict = Allow()
        started: list[Command] = []
        match action:
            case Read(path) if reason := self._guards.on_read(path):
                verdict = Ask(reason)
            case Write():
                verdict = self._judge_write(action, grant.access)
            case Dispatch():
                verdict = self._judge_dispatch(tool, action, grant.access)
                verdict = strictest(*self._untrusted_code(), verdict)
            case UseServer(name):
                verdict = self._judge_server(tool, f"mcp:{name}", grant)
            case StartServer(name):
                verdict = self._judge_start(f"mcp:{name}")
            case Visit():
                verdict = self._judge_visit(tool, action, grant.access)
            case Execute():
                widening = self._widening(action, grant)
                started = launches(widening.script) if self._deny or self._ask else []
                verdict = self._judge_command(tool, widening)
                if (asks := self._untrusted_code()) and not self._only_reads(widening.script):
                    verdict = strictest(*asks, verdict)
        verdict = strictest(self._restriction(tool, started, grant), verdict)
        return Allow() if grant.yolo and isinstance(verdict, Ask) else verdict

    def judge_connection(self, needs: Needs, grant: Grant) -> Ask | Allow:
        """For a host or a port that a running command did not name beforehand."""
        return ask_for(self._allowances.missing(needs), self._place, grant.access)

    def needs_of(self, action: Execute, grant: Grant) -> Needs:
        """What a command gets once it is let through: what it asked for, and what rules add."""
        return self._widening(action, grant).needs()

    @property
    def _allow(self) -> list[Rule]:
        return [Rule.of(text) for text in (*self._permitted, *self.given) if not is_need_rule(text)]

    @property
    def _allowances(self) -> Allowances:
        return Allowances((*self._widened, *self.given), self._place.root)

    def _widening(self, action: Execute, grant: Grant) -> Widening:
        if grant.yolo:
            action = replace(action, confinement=Confinement.NONE)
        script = parse(action.command)
        return Widening(
            self._place,
            self._guards,
            self._allowances,
            action,
            script,
            grant.access,
            Forms(self._place),
            self.agreed | self._given_at,
        )

    def _untrusted_code(self) -> list[Ask]:
        return [
            Ask(f"This could run code from {what}.", (rule,))
            for rule, what in self._untrusted.items()
            if rule not in self.given
        ]

    def _only_reads(self, script: Script) -> bool:
        reach = Reach(self._place, self._guards)
        doubts = [reach.doubt(without_timer(command)) for command in script.commands]
        return script.plain and UNPROVEN not in doubts

    def _restriction(self, tool: str, started: list[Command], grant: Grant) -> Verdict:
        if rule := _catching(self._deny, tool, started):
            return Deny(f"The rule `{rule.text}` in permissions.deny forbids this.")
        if grant.yolo and _catching(self._deny, tool, started, guess=True):  # Nobody is asked.
            return Deny(
                "This cannot be checked against permissions.deny. Name what it runs plainly."
            )
        if rule := _catching(self._ask, tool, started):
            return Ask(f"The rule `{rule.text}` in permissions.ask covers this.")
        if _catching([*self._deny, *self._ask], tool, started, guess=True):
            return Ask("What this command runs cannot be checked against your rules.")
        return Allow()

    def _judge_command(self, tool: str, widening: Widening) -> Verdict:
        verdict, confinement = widening.verdict(), widening.action.confinement
        if confinement is Confinement.FULL or widening.needs().outside:
            return verdict
        unconfined = judge_unconfined(
            widening.script,
            widening.access,
            Reach(self._place, self._guards),
            widening.forms,
            self._allow,
            self._permits(tool),
        )
        if confinement is Confinement.NONE:
            return unconfined
        is_exposed = widening.access is Access.WRITE and not isinstance(self._place, ClonePlace)
        if not is_exposed or unconfined == Allow():
            return verdict
        if LANDLOCK_RULE in self.given:
            return verdict if widening.needs().git else strictest(widening.harm_to_git(), verdict)
        return strictest(Ask(_PARTIAL, (LANDLOCK_RULE,)), verdict)

    def _judge_write(self, write: Write, access: Access) -> Verdict:
        if access is Access.READ:
            return Deny("This agent is read-only, so it cannot change files.")
        if reason := self._guards.on_write(write.path):
            return Ask(reason)
        return Ask("This turn is read-only.") if access is Access.ASK else Allow()

    def _judge_dispatch(self, tool: str, dispatch: Dispatch, access: Access) -> Verdict:
        if dispatch.writes and access is Access.READ:
            return Deny("This agent is read-only, so it cannot start one that writes.")
        if dispatch.writes and access is Access.ASK:
            return Ask("This turn is read-only, and the run would write to a branch.")
        if self._permits(tool):
            return Allow()
        pushing = Ask("The run would push its branch.", (tool,))
        spending = Ask("The run would spend outside this budget.", (tool,))
        return strictest(*[pushing] * dispatch.pushes, *[spending] * dispatch.escapes_budget)

    def _judge_server(self, tool: str, exact: str, grant: Grant) -> Verdict:
        if grant.access is Access.READ:
            return Deny("This agent is read-only, and an MCP tool may change things.")
        verdict: Verdict = Allow()
        if grant.access is Access.ASK:
            verdict = Ask("This turn is read-only, and an MCP tool may change things.")
        elif not (self._permits(tool) or self._permits(exact)):
            verdict = Ask("An MCP tool acts as you, outside the sandbox.", (exact,))
        return strictest(self._restriction(exact, [], grant), verdict)

    def _judge_start(self, server: str) -> Verdict:
        """Ask if the workspace has changed since the last yes, or since a flag allowed a server."""
        if f"unchecked:{server}" in self._allowances.rules:
            return Allow()
        place = source_of(self._place)  # No server starts in a clone.
        key = key_of_servers(place)
        flags = [at for rule, at in self._given_at.items() if rule.startswith(("mcp:", "mcp_"))]
        since = max([self.agreed.get(key, 0), *flags])
        changes = WorkspaceCode(place, GitConfig(place.root)).changed(Code(anything=True), since)
        if not (changed := list(islice(changes, MOST_NAMED + 1))):
            return Allow()
        warning = warning_about(changed if since else (), place.root, is_first=not since)
        return Ask(f"{warning} `{server}` in sandbox.unchecked skips this question.", code=(key,))

    def _judge_visit(self, tool: str, visit: Visit, access: Access) -> Verdict:
        if visit.private:
            rule, reason = f"private:{visit.private}", f"{visit.private} is on a private network."
            return Allow() if self._permits(rule) else Ask(reason, (rule,))
        if visit.needs.hosts and self._permits(tool):
            return Allow()
        return ask_for(self._allowances.missing(visit.needs), self._place, access)

    def _permits(self, name: str) -> bool:
        return any(Rule.of(text).names(name) for text in (*self._permitted, *self.given))


def _catching(
    rules: list[Rule], tool: str, started: list[Command], *, guess: bool = False
) -> Rule | None:
    for rule in rules:
        if rule.names(tool) or any(rule.catches(command, guess=guess) for command in started):
            return rule
    return None
