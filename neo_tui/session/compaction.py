"""Replace a long context with a summary, and with what must outlive it word for word."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from neo_tui.agent.history import History
from neo_tui.agent.messages import Block, Prompt, Reply, text_block, text_of
from neo_tui.agent.protocols import ContentRejected, ContextOverflow, ProviderError, Request
from neo_tui.session.context import Context
from neo_tui.session.entries import Compacted, Receipt
from neo_tui.session.log import Log
from neo_tui.session.timeline import live_entries
from neo_tui.workflow.checklist import Checklist

Send = Callable[[Request], Awaitable[Reply]]

_PREFACE = "The earlier conversation was compacted to fit the window. This is what remains of it."
_MOST_CARRIED = 60_000  # characters, of typed messages and of answers alike


async def compact(
    context: Context, log: Log, checklist: Checklist, send: Send, focus: str, ongoing: Prompt | None
) -> Compacted:
    """Changes nothing, so a failure leaves the history as it was."""
    instruction = Path(__file__).with_name("compact.md").read_text("utf-8")
    if focus:
        instruction += f"\nThe user asks you to focus on: {focus}"
    summary = await _summarise(context, text_block(instruction), send)
    room = min(_MOST_CARRIED, context.tokens // 2)  # About a seventh of what there was, for each.
    entries = live_entries(log, [Prompt, Reply, Receipt])
    typed = [entry.typed for entry in entries if isinstance(entry, Prompt) and entry.typed]
    sections = {
        "summary": summary,
        "what_the_user_typed": "\n---\n".join(_within(room, typed)),
        "latest_answers_to_commands": "\n---\n".join(_within(room, _answers(entries))),
        "checklist": "\n".join(f"[{step.status}] {step.text}" for step in checklist.steps),
    }
    parts = [f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text]
    content = [text_block("\n\n".join([_PREFACE, *parts])), *context.news]
    if ongoing:
        content += [text_block("Carry on with this request from where you were:"), *ongoing.content]
    return Compacted(summary, content, context.tokens)


async def _summarise(context: Context, instruction: Block, send: Send) -> str:
    overflow: ProviderError | None = None
    for request in _requests(context, instruction):
        try:
            reply = await send(request)
        except (ContextOverflow, ContentRejected) as error:
            overflow = error
            continue
        if reply.stop_reason == "end_turn" and reply.text.strip():
            return reply.text.strip()
        if reply.stop_reason not in ("tool_use", "pause_turn", "model_context_window_exceeded"):
            break
    raise ProviderError(f"The model wrote no summary. {overflow or ''}".strip())


def _requests(context: Context, instruction: Block) -> Iterator[Request]:
    """First the history as it is, which the cache pays for. Then ever shorter extracts."""
    opening, turns = context.opening, context.history.turns()
    yield Request(
        opening.system, opening.tools, [*turns, {"role": "user", "content": [instruction]}]
    )
    story = "\n\n".join(f"[{turn['role']}] {_told(b)}" for turn in turns for b in turn["content"])
    for share in (0.7, 0.3, 0.05):
        extract = text_block(_shortened(story, int(len(story) * share)))
        yield Request(opening.system, [], History([Prompt([extract, instruction])]).turns())


def _told(block: Block) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool_use", "name": name, "input": arguments}:
            return _shortened(f"calls {name} {arguments}", 600)
        case {"type": "tool_result", "content": content}:
            return _shortened(content if isinstance(content, str) else text_of(content), 1_200)
    return f"({block['type']})"


def _answers(entries: Iterable[object]) -> list[str]:
    """The closing words of the latest turn that each slash command began, such as a plan."""
    latest: dict[str, str] = {}
    asked = said = ""
    for entry in entries:
        match entry:
            case Prompt() if not asked:
                asked = entry.typed
            case Reply():
                said = entry.text or said
            case Receipt():
                if asked.startswith("/") and said and entry.outcome == "completed":
                    command = asked.split()[0].lower()
                    latest.pop(command, None)
                    latest[command] = f"{asked}\n\n{said}"
                asked = said = ""
    return list(latest.values())


def _within(room: int, texts: list[str]) -> list[str]:
    """Short texts stay whole and long ones share what is left, so no paste crowds out a rule."""
    texts = list(dict.fromkeys(texts))
    share = room
    for count, length in enumerate(sorted(map(len, texts))):
        if length > (share := room // (len(texts) - count)):
            break
        room -= length
    else:
        return texts
    floor = 300
    if share < floor:  # Too many to keep them all: the summary speaks for the oldest.
        texts = texts[-max(1, len(texts) * share // floor) :]
    return [_shortened(text, max(share, floor)) for text in texts]


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[… cut …]\n{text[len(text) - limit * 2 // 3 :]}"
