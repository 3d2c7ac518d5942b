"""Handle a pasted API key, and /clear, /compact, /model, /context, /cost, /diff and /memory."""

import asyncio
from typing import TYPE_CHECKING

from neo_tui.chat.events import CommandReply
from neo_tui.config.errors import UsageError
from neo_tui.config.format import code_fence, escape_markdown, format_tokens, format_usd, pluralize
from neo_tui.config.paths import abbreviate
from neo_tui.config.providers import MODEL_ALIASES, key_variable, provider_of_key, save_key
from neo_tui.session.questions import Question

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def save_pasted_key(chat: "Chat", key: str) -> None:
    """Save a pasted API key. It is neither sent as a message nor kept in the history."""
    chat.require_idle()
    provider, connections = provider_of_key(key) or "anthropic", chat.runtime.providers
    connection = connections.connections[provider]
    file = abbreviate(save_key(key, connection.other_server))
    chat.runtime.masker.learn(key.strip())
    await connections.close()
    model = chat.session.log.model
    chat.use_model(connections.name(provider, "opus") if connections.missing_key(model) else model)
    saved = f"Your key is saved in `{file}`. Only you can read it."
    if connection.other_server:
        saved += f" It is sent only to `{connection.other_server}`."
    if connection.token:
        saved += " `ANTHROPIC_AUTH_TOKEN` is set, and is used instead."
    elif connection.key != key.strip():
        saved += f" `{key_variable(provider)}` is set, and is used instead."
    if chat.session.log.model != model:
        saved += f" To keep to its provider, run `neo config set provider {provider}`."
    chat.emit(CommandReply(saved))


async def clear_command(chat: "Chat", _: str) -> None:
    chat.switch_to(None)


async def compact_command(chat: "Chat", focus: str) -> None:
    chat.require_idle()
    if not chat.session.context.replies:
        raise UsageError("There is nothing to compact yet.")
    chat.queue.start(lambda: chat.session.compact(focus))


async def model_command(chat: "Chat", name: str) -> None:
    chat.require_idle()
    if not name:
        options = tuple(
            dict.fromkeys(
                [chat.session.log.model, *await chat.runtime.providers.available_models()]
            )
        )
        answer = await chat.ask(Question("Which model?", options, "Or type any model's id."))
        name = options[answer] if isinstance(answer, int) else answer
    if len(name.split()) != 1:
        raise UsageError(f"A model's name is one word: {', '.join(MODEL_ALIASES)}, or an id.")
    if problem := chat.runtime.providers.missing_key(name):
        raise UsageError(problem)
    chat.require_idle()
    chat.use_model(name)


async def context_command(chat: "Chat", _: str) -> None:
    context, window = chat.session.context, chat.runtime.window(chat.session.log.model)
    of = (
        f"of {format_tokens(window)} ({context.tokens / window:.0%})"
        if window
        else "(window unknown)"
    )
    rows = [
        f"| {part} | {format_tokens(size)} | {'█' * round(24 * size / context.tokens) or '▏'} |"
        for part, size in context.breakdown()
    ]
    heading = f"**Context** holds about {format_tokens(context.tokens)} tokens {of}.\n"
    stale = chat.session.staleness()
    if stale:
        rows.append(f"\nChanged since this session began: {stale}. `/clear` picks that up.")
    chat.emit(
        CommandReply("\n".join([heading, "| Part | Tokens | Share |", "|---|--:|---|", *rows]))
    )


async def cost_command(chat: "Chat", _: str) -> None:
    from neo_tui.journal.spending import cost_report

    report, cap = cost_report(chat.runtime.db), chat.runtime.ledger.caps()[0]
    spend = chat.session.log.spend
    heading = f"**This session** has cost {spend}. Today's budget is {format_usd(cap)}.\n"
    rows = [f"| {escape_markdown(name)} | {day} | {ever} |" for name, day, ever in report.rows()]
    chat.emit(
        CommandReply("\n".join([heading, "| Spent | Today | All time |", "|---|--:|--:|", *rows]))
    )


async def diff_command(chat: "Chat", path: str) -> None:
    """Show the branch's changes as text, for a front end that has no viewer."""
    from neo_tui.repo.changes import read_changes_or_uncommitted

    changes = await chat.runtime.workspace.call(
        read_changes_or_uncommitted, chat.project.root, path
    )
    parts = [
        f"{pluralize(len(changes.files), 'file')} against {escape_markdown(changes.fork.base)}."
    ]
    if changes.caveat:
        parts.append(escape_markdown(changes.caveat))
    for file in changes.files:
        status = file.status.name.capitalize()
        parts.append(f"{status} {escape_markdown(file.path)}, +{file.added} −{file.removed}")
        if path and file.diff:
            parts.append(code_fence(file.diff, "diff"))
    if not path:
        parts.append("`/diff PATH` shows a diff.")
    chat.emit(CommandReply("\n\n".join(parts)))


async def memory_command(chat: "Chat", typed: str) -> None:
    from neo_tui.session.memory import add_fact, format_memory

    verb, text = [*typed.split(maxsplit=1), "", ""][:2]
    if verb.lower() == "add":
        note = await asyncio.to_thread(add_fact, chat.project, text)
        chat.emit(CommandReply(f"Remembered, as note {note.id}."))
    else:
        chat.emit(CommandReply(await asyncio.to_thread(format_memory, chat.project, typed)))
