"""Take each call to the gate, and to the person when the gate says to ask."""

import asyncio
from dataclasses import dataclass

from neo_tui.agent.messages import ToolCall
from neo_tui.config.errors import NeoError
from neo_tui.config.layers import Config
from neo_tui.config.paths import abbreviate
from neo_tui.safety.actions import Action, Execute, Read, Write
from neo_tui.safety.gate import Ask, Deny, Gate
from neo_tui.safety.grant import Grant
from neo_tui.safety.saved_rules import save_rules, saved_rules
from neo_tui.session.questions import Asker, Question


class Refused(NeoError):
    pass


@dataclass(frozen=True)
class Refusal:
    call: ToolCall
    reason: str
    unasked: bool = False  # for want of someone to ask
    rules: tuple[str, ...] = ()  # that would have allowed it


class Approvals:
    def __init__(self, config: Config, asker: Asker | None) -> None:
        self.refusals: list[Refusal] = []
        self.gate = Gate(config.place, config.settings.permissions)
        self.gate.allow(saved_rules(config.place))
        self._place = config.place
        self._asker = asker
        self._one_at_a_time = asyncio.Lock()

    async def require(self, call: ToolCall, action: Action | None, grant: Grant) -> None:
        """Return if the call may run, else raise `Refused` with words for the model."""
        verdict = self.gate.judge(call.name, action, grant)
        if isinstance(verdict, Ask):
            async with self._one_at_a_time:
                # The answer to an earlier question may have settled this one.
                verdict = self.gate.judge(call.name, action, grant)
                if isinstance(verdict, Ask):
                    await self._ask(call, action, verdict)
        if isinstance(verdict, Deny):
            raise self._refuse(Refusal(call, verdict.reason))

    async def consult(self, question: str, options: tuple[str, ...]) -> str | None:
        if self._asker is None:
            return None
        async with self._one_at_a_time:
            answer = await self._asker(Question(question, options))
        return options[answer] if isinstance(answer, int) else answer

    async def _ask(self, call: ToolCall, action: Action | None, ask: Ask) -> None:
        if self._asker is None:
            reason = f"{ask.reason} Nobody is here to allow it."
            raise self._refuse(Refusal(call, reason, unasked=True, rules=ask.rules))
        question = self._question(call, action, ask)
        answer = await self._asker(question)
        if isinstance(answer, str):
            raise self._refuse(Refusal(call, f"The user declined, and said: {answer}"))
        if answer == len(question.options) - 1:
            raise self._refuse(Refusal(call, "The user declined."))
        if answer >= 1:
            self.gate.allow(ask.rules)
        if answer == 2:
            save_rules(self._place, ask.rules)

    def _question(self, call: ToolCall, action: Action | None, ask: Ask) -> Question:
        rules = ", ".join(f"`{rule}`" for rule in ask.rules)
        lasting = (f"Allow {rules} in this chat", f"Always allow {rules} in this repository")
        options = ("Allow once", *(lasting if rules else ()), "No")
        shown: dict[str, str] = {"command": str(call.arguments)}
        match action:
            case Execute():
                title, shown = "Run this command?", {"command": action.command}
            case Write():
                title = "Change this file?"
                shown = {"path": abbreviate(action.path), "diff": action.diff}
            case Read():
                title, shown = "Read this?", {"path": abbreviate(action.path)}
            case None:
                title = f"Use {call.name}?"
        return Question(title, options, ask.reason, yes_or_no=True, **shown)

    def _refuse(self, refusal: Refusal) -> Refused:
        self.refusals.append(refusal)
        return Refused(f"Not run. {refusal.reason}")
