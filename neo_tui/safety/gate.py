"""The gate: it answers allow, ask or deny for one tool call, and does nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from neo_tui.config.paths import Place
from neo_tui.config.settings import Permissions
from neo_tui.safety.actions import Action, Execute, Read, Write
from neo_tui.safety.grant import Access, Grant
from neo_tui.safety.guards import Guards
from neo_tui.safety.launches import launches
from neo_tui.safety.offers import offer
from neo_tui.safety.reach import UNPROVEN, Reach
from neo_tui.safety.read_only import reading
from neo_tui.safety.rules import Rule, without_timer
from neo_tui.safety.secret_files import is_secret_file
from neo_tui.safety.shell import Command, Script, parse, texts


@dataclass(frozen=True)
class Allow:
    pass


@dataclass(frozen=True)
class Ask:
    reason: str
    rules: tuple[str, ...] = ()  # that would let this through from now on


@dataclass(frozen=True)
class Deny:
    reason: str


Verdict = Allow | Ask | Deny


class Gate:
    def __init__(self, place: Place, permissions: Permissions) -> None:
        self._place = place
        self._guards = Guards(place)
        self._allow = [Rule.of(text) for text in permissions.allow]
        self._ask = [Rule.of(text) for text in permissions.ask]
        self._deny = [Rule.of(text) for text in permissions.deny]

    def allow(self, rules: Iterable[str]) -> None:
        self._allow += map(Rule.of, rules)

    def judge(self, tool: str, action: Action | None, grant: Grant) -> Verdict:
        verdict: Verdict = Allow()
        started: list[Command] = []
        match action:
            case Read(path) if reason := self._guards.on_read(path):
                verdict = Ask(reason)
            case Write():
                verdict = self._judge_write(action, grant.access)
            case Execute(command):
                script = parse(command)
                started = launches(script) if self._deny or self._ask else []
                verdict = self._judge_script(tool, script, grant.access)
        verdict = self._restrict(verdict, tool, started)
        return Allow() if grant.yolo and isinstance(verdict, Ask) else verdict

    def _restrict(self, verdict: Verdict, tool: str, started: list[Command]) -> Verdict:
        if rule := _catching(self._deny, tool, started):
            return Deny(f"The rule `{rule.text}` in permissions.deny forbids this.")
        if isinstance(verdict, Deny):
            return verdict
        if rule := _catching(self._ask, tool, started):
            return Ask(f"The rule `{rule.text}` in permissions.ask covers this.")
        if _catching([*self._deny, *self._ask], tool, started, guess=True):
            return Ask("What this command runs cannot be checked against your rules.")
        return verdict

    def _judge_write(self, write: Write, access: Access) -> Verdict:
        if access is Access.READ:
            return Deny("This agent is read-only, so it cannot change files.")
        if reason := self._guards.on_write(write.path):
            return Ask(reason)
        return Ask("This turn is read-only.") if access is Access.ASK else Allow()

    def _judge_script(self, tool: str, script: Script, access: Access) -> Verdict:
        commands = [without_timer(command) for command in script.commands]
        reach = Reach(self._place, self._guards)
        doubts = [(each, doubt) for each in commands if (doubt := reach.doubt(each))]
        if not script.plain or any(doubt == UNPROVEN for _, doubt in doubts):
            if access is Access.READ:
                return Deny(
                    "This agent is read-only, and no sandbox would stop this command from writing. "
                    "Use the file tools, or plain commands such as `git diff`, `git log` and `ls`."
                )
            if access is Access.ASK:
                return Ask("This turn is read-only, and this command may change things.")
        if any(map(_reads_secret, commands)):
            return Ask("This command reads a file that may hold secrets.")
        if any(rule.names(tool) for rule in self._allow):
            return Allow()
        if not script.plain:
            return Ask(UNPROVEN)
        return self._judge_by_prefix(script, dict(doubts))

    def _judge_by_prefix(self, script: Script, doubts: dict[Command, str]) -> Verdict:
        uncovered = [
            bare
            for command in script.commands
            if (bare := without_timer(command)) in doubts
            and not any(rule.allows(command) or rule.allows(bare) for rule in self._allow)
        ]
        if not uncovered:
            return Allow()
        offers = dict.fromkeys(map(offer, uncovered))
        return Ask(doubts[uncovered[0]], () if None in offers else tuple(filter(None, offers)))


def _catching(
    rules: list[Rule], tool: str, started: list[Command], *, guess: bool = False
) -> Rule | None:
    for rule in rules:
        if rule.names(tool) or any(rule.catches(command, guess=guess) for command in started):
            return rule
    return None


def _reads_secret(command: Command) -> bool:
    read = reading(texts(command))
    return read is not None and any(is_secret_file(PurePath(name)) for name in read.paths)
