"""Judge a command that no sandbox will confine: each part must only read, or have a rule."""

from neo_tui.safety.destructive import Forms, warning_of
from neo_tui.safety.grant import Access
from neo_tui.safety.offers import offer
from neo_tui.safety.reach import UNPROVEN, Reach
from neo_tui.safety.read_only import secrets_read
from neo_tui.safety.rules import Rule, allows, without_timer
from neo_tui.safety.shell import Script
from neo_tui.safety.verdicts import Allow, Ask, Deny, Verdict

_WOULD_WRITE = (
    "This agent is read-only, and no sandbox would stop this command from writing. "
    "Use the file tools, or plain commands such as `git diff`, `git log` and `ls`."
)


def judge_unconfined(
    script: Script,
    access: Access,
    reach: Reach,
    forms: Forms,
    rules: list[Rule],
    tool_is_allowed: bool,
) -> Verdict:
    doubts = [(it, doubt) for it in script.commands if (doubt := reach.doubt(without_timer(it)))]
    if not script.plain or any(doubt == UNPROVEN for _, doubt in doubts):
        if access is Access.READ:
            return Deny(_WOULD_WRITE)
        if access is Access.ASK:
            return Ask("This turn is read-only, and this command may change things.")
    if any(secrets_read(without_timer(command)) for command in script.commands):
        return Ask("This command reads a file that may hold secrets.")
    if tool_is_allowed:
        return Allow()
    if not script.plain:
        return Ask(UNPROVEN)
    if beyond := {form for it, _ in doubts for form in forms.beyond(rules, it)}:
        return Ask(f"{doubts[0][1]} {warning_of(beyond)}")
    if not (uncovered := [(it, doubt) for it, doubt in doubts if not allows(rules, it)]):
        return Allow()
    offers = dict.fromkeys(offer(without_timer(command)) for command, _ in uncovered)
    return Ask(uncovered[0][1], () if None in offers else tuple(filter(None, offers)))
