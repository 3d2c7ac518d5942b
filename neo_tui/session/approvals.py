"""Take each call to the gate, and to the person when the gate says to ask."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from neo_tui.agent.messages import ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.layers import Config
from neo_tui.config.paths import abbreviate
from neo_tui.config.settings import Permissions, SandboxSettings
from neo_tui.safety.actions import (
    Action,
    Dispatch,
    Execute,
    Read,
    StartServer,
    UseServer,
    Visit,
    Write,
)
from neo_tui.safety.agreed_code import agreed_times, save_agreed_times
from neo_tui.safety.allowances import LANDLOCK_RULE
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.gate import Gate
from neo_tui.safety.grant import Grant
from neo_tui.safety.needs import Needs
from neo_tui.safety.saved_rules import revoke_rule, save_rules, saved_rules
from neo_tui.safety.verdicts import Ask, Deny, Verdict
from neo_tui.session.questions import Answer, Asker, Question
from neo_tui.tools.tool import Permit
from neo_tui.tools.workspace import Workspace


class Refused(NeoError):
    pass


class Refusal(Struct, frozen=True):
    call: ToolCall
    reason: str
    unasked: bool = False  # for want of someone to ask
    rules: tuple[str, ...] = ()  # that would have allowed it


class Approvals:
    def __init__(self, config: Config, asker: Asker | None, workspace: Workspace) -> None:
        settings = config.settings
        self.refusals: list[Refusal] = []
        self.gate = workspace.look(_gate_of, workspace, settings.permissions, settings.sandbox)
        self.gate.remember(saved_rules(config.place))
        self.gate.agreed = agreed_times(config.place)
        self._place, self._workspace = config.place, workspace
        self._asker = asker
        self._commands_may_ask = True
        self._one_at_a_time = asyncio.Lock()
        self._unwanted: set[Needs] = set()  # or a tool that calls home would ask on every run

    async def require(self, call: ToolCall, action: Action | None, grant: Grant) -> Permit:
        """The terms on which the call may run. Raises `Refused`, with words for the model."""
        judge = partial(self.gate.judge, call.name, action, grant)
        if isinstance(action, Read | Write | Execute):  # The verdict may depend on the files.
            judge = partial(self._workspace.look, judge)
        is_barred = isinstance(action, Execute) and not self._commands_may_ask
        if is_barred and isinstance(ask := judge(), Ask):
            reason = f"{ask.reason} This run cannot be given that."
            raise self._refuse(Refusal(call, reason, unasked=True, rules=ask.rules))
        await self._settle(call, judge, _question(call, action))
        if not isinstance(action, Execute):
            return Permit(call.id, grant, action, require=partial(self.require, call, grant=grant))
        admit = partial(self.admit, call, action, grant)
        needs = self._workspace.look(self.gate.needs_of, action, grant)
        return Permit(call.id, grant, action, needs, admit)

    async def consult(self, question: str, options: tuple[str, ...]) -> str | None:
        answer = await self.ask(Question(question, options))
        return options[answer] if isinstance(answer, int) else answer

    async def ask(self, question: Question) -> Answer | None:
        """Put a question to the person. Return None if there is nobody to ask."""
        if self._asker is None:
            return None
        async with self._one_at_a_time:
            return await self._asker(question)

    def revoke(self, rule: str) -> None:
        """Take back an answer, whether it was for this chat or for always."""
        self.gate.revoke(rule)
        revoke_rule(self._place, rule)

    def seal(self) -> None:
        """From now on, what would ask is refused, and no earlier answer holds."""
        self._asker = None
        self.confine(lambda _: False)

    def confine(self, holds: Callable[[str], object]) -> None:
        """From now on, a command that would ask is refused, and only some earlier answers hold."""
        self._commands_may_ask = False
        for rule in self.gate.given:
            if not holds(rule):
                self.gate.revoke(rule)

    async def admit(self, call: ToolCall, action: Execute, grant: Grant, need: Needs) -> bool:
        """Whether a running command may make a connection that it did not announce."""
        judge = partial(self.gate.judge_connection, need, grant)
        if need in self._unwanted and isinstance(judge(), Ask):
            return False
        question = Question("Let this command connect?", (), command=action.command)
        try:
            await self._settle(call, judge, question)
        except Refused:
            self._unwanted.add(need)
            return False
        return True

    async def _settle(
        self, call: ToolCall, judge: Callable[[], Verdict], question: Question
    ) -> None:
        if isinstance(verdict := judge(), Ask):
            async with self._one_at_a_time:
                # The answer to an earlier question may have settled this one.
                if isinstance(verdict := judge(), Ask):
                    await self._ask(call, verdict, question)
        if isinstance(verdict, Deny):
            raise self._refuse(Refusal(call, verdict.reason))

    async def _ask(self, call: ToolCall, ask: Ask, question: Question) -> None:
        if self._asker is None:
            reason = f"{ask.reason} Nobody is here to allow it."
            raise self._refuse(Refusal(call, reason, unasked=True, rules=ask.rules))
        rules = ", ".join(f"`{rule}`" for rule in ask.rules)
        scope = "run" if isinstance(self._place, ClonePlace) else "chat"
        once, chat = "Allow once", f"Allow {rules} in this {scope}"
        always = f"Always allow {rules} in this repository"
        yeses: tuple[str, ...] = (once, chat, always) if rules else (once,)
        if ask.rules == (LANDLOCK_RULE,):  # It is about the sandbox, and not about one command.
            yeses = (chat, always)
        if any(rule.startswith("pr:") for rule in ask.rules):  # Its author can push other code.
            yeses = (once, chat)
        options = (*yeses, "No")
        keys = tuple(
            {once: "yes", chat: scope, always: "always"}.get(each, "no") for each in options
        )
        question = replace(question, options=options, keys=keys, topic="approval", yes_or_no=True)
        asked_at = time.time_ns()  # What a job writes while the question is open is not agreed to.
        answer = await self._asker(replace(question, note=ask.reason))
        if isinstance(answer, str):
            raise self._refuse(Refusal(call, f"The user declined, and said: {answer}"))
        if options[answer] not in yeses:
            raise self._refuse(Refusal(call, "The user declined."))
        if agreed := dict.fromkeys(ask.code, asked_at):
            self.gate.agreed |= agreed
            save_agreed_times(self._place, agreed)
        if options[answer] != once:
            self.gate.remember(ask.rules)
        if options[answer] == always:
            save_rules(self._place, ask.rules)

    def _refuse(self, refusal: Refusal) -> Refused:
        self.refusals.append(refusal)
        return Refused(f"Not run. {refusal.reason}")


def _gate_of(workspace: Workspace, permissions: Permissions, sandbox: SandboxSettings) -> Gate:
    return Gate(workspace.place, permissions, sandbox, workspace.sandbox.scratch.temp)


def _question(call: ToolCall, action: Action | None) -> Question:
    match action:
        case Execute(command, needs):
            title = f"Run this command{' with full access' * needs.outside}?"
            return Question(title, (), command=command)
        case Write(path, diff):
            return Question("Change this file?", (), path=abbreviate(path), diff=diff)
        case Read(path):
            return Question("Read this?", (), path=abbreviate(path))
        case Dispatch(description):
            return Question("Start this run?", (), command=description)
        case UseServer(name, arguments):
            return Question(f"Use {name}?", (), command=arguments)
        case StartServer(name, command):
            return Question(f"Start the MCP server {name}?", (), command=command)
        case Visit(url):
            return Question("Fetch this page?", (), command=url)
        case None:
            return Question(f"Use {call.name}?", (), command=str(call.arguments))
