"""The commands that change a chat: its session, its context, its model and its key."""

from typing import TYPE_CHECKING

from neo_tui.chat.events import Info
from neo_tui.config import credentials
from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate
from neo_tui.config.services import ALIASES
from neo_tui.session.questions import Question

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def take_key(chat: "Chat", key: str) -> None:
    """A pasted key is a command too: it is neither sent as a message nor kept in the history."""
    chat.require_idle()
    provider, connections = credentials.issuer_of(key) or "anthropic", chat.wiring.connection
    connection = connections.to[provider]
    file = abbreviate(credentials.save_key(key, connection.other_server))
    chat.wiring.masker.learn(key.strip())
    await connections.close()
    model = chat.session.log.model
    chat.use_model(connections.name(provider, "opus") if connections.missing_key(model) else model)
    saved = f"Your key is saved in `{file}`. Only you can read it."
    if connection.other_server:
        saved += f" It is sent only to `{connection.other_server}`."
    if connection.token:
        saved += " `ANTHROPIC_AUTH_TOKEN` is set, and is used instead."
    elif connection.key != key.strip():
        saved += f" `{credentials.key_variable(provider)}` is set, and is used instead."
    if chat.session.log.model != model:
        saved += f" To keep to its provider, run `neo config set provider {provider}`."
    chat.emit(Info(saved))


async def clear(chat: "Chat", _: str) -> None:
    chat.switch_to(None)


async def compact(chat: "Chat", focus: str) -> None:
    chat.require_idle()
    if not chat.session.context.replies:
        raise UsageError("There is nothing to compact yet.")
    chat.work.occupy(lambda: chat.session.compact(focus))


async def model(chat: "Chat", name: str) -> None:
    chat.require_idle()
    if not name:
        options = tuple(
            dict.fromkeys([chat.session.log.model, *await chat.wiring.connection.available()])
        )
        answer = await chat.ask(Question("Which model?", options, "Or type any model's id."))
        name = options[answer] if isinstance(answer, int) else answer
    if len(name.split()) != 1:
        raise UsageError(f"A model's name is one word: {', '.join(ALIASES)}, or an id.")
    if problem := chat.wiring.connection.missing_key(name):
        raise UsageError(problem)
    chat.require_idle()
    chat.use_model(name)
