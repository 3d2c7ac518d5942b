"""One turn of a chat or a run, between the `session_start` and `turn_end` hooks."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from neo_tui.agent.events import TurnEnded
from neo_tui.agent.messages import Prompt, Reply, text_block
from neo_tui.session.entries import NoticeEntry
from neo_tui.session.hooks import HookRefused
from neo_tui.session.session import Session

TURN_END_TRIES = 3
_MASKED_PROMPT_WARNING = (
    "A secret in your message was masked, so the model does not have it. Put it in a file or a "
    "variable yourself, and name that."
)


async def run_turn_with_hooks(
    session: Session, prompt: Prompt, pending: Callable[[], Sequence[Prompt]]
) -> TurnEnded:
    """Run a turn.

    A `turn_end` hook that refuses sends the model back to work, a few times at most.
    """
    _warn_of_masks(session, [prompt])
    if not session.log.read(kinds=[Reply], last=1):
        try:
            printed = await session.hooks.run("session_start")
        except BaseException as error:
            session.add(prompt)  # It is not sent, and it is not lost.
            if isinstance(error, HookRefused):
                return TurnEnded("failed", str(error))
            raise
        if printed:
            prompt = replace(prompt, content=[text_block(printed), *prompt.content])
    for tries_left in reversed(range(TURN_END_TRIES)):
        stopped = await session.turn(prompt, lambda: _warn_of_masks(session, pending()))
        try:
            if stopped.outcome == "completed":
                await session.hooks.run("turn_end")
            break
        except HookRefused as error:
            stopped, prompt = TurnEnded("failed", str(error)), Prompt([text_block(str(error))])
            if tries_left:
                session.record(NoticeEntry(str(error)))
    return stopped


def _warn_of_masks(session: Session, prompts: Sequence[Prompt]) -> Sequence[Prompt]:
    if any(session.runtime.masker.mask(each.typed) != each.typed for each in prompts):
        session.alert(_MASKED_PROMPT_WARNING)
    return prompts
