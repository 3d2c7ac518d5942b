"""Hold a front end's chat, and replace it for a session of another repository, or after trust."""

import asyncio
from collections.abc import Callable

from neo_tui.chat.chat import Chat
from neo_tui.chat.events import ChatEvent
from neo_tui.chat.startup import StartupOptions
from neo_tui.safety.trust import format_trust_lines, save_trust
from neo_tui.session.catalog import project_for_session
from neo_tui.session.manage import fork_session
from neo_tui.session.questions import Asker, Question
from neo_tui.store.locks import LockHeld

SAVE_RETRY_SECONDS = 1.0  # between attempts to save what is only in memory
_TRUST_QUESTION = (
    "Trust this repository's settings? They would run programs, or widen what neo may do."
)


class ChatHolder:
    """Owns the current chat, which is ready as soon as this is constructed.

    Await `ask_startup_questions` while input is being read, since it may need answers.
    """

    def __init__(
        self,
        startup: StartupOptions,
        emit: Callable[[ChatEvent], None],
        asker: Asker,
        session_id: str | None,
    ) -> None:
        self._emit, self._asker = emit, asker
        self._locked_session_id: str | None = None
        try:
            self._open_chat(startup, session_id)
        except LockHeld:
            self._locked_session_id = session_id
            self._open_chat(startup, None)

    async def ask_startup_questions(self) -> None:
        if self._locked_session_id:
            await self.resume(self._locked_session_id)
        await self._offer_trust()
        await self._offer_local_model()

    async def resume(self, session_id: str) -> bool:
        """Switch to a saved session, or to a fork if it is locked. Return whether it opened."""
        old = self.chat
        session = old.saved.find(session_id)
        if session.id == old.session.store.id:
            return True
        project = project_for_session(session, old.project)
        try:
            if project is old.project:
                old.switch_to(session.id)
            else:
                await self._replace(
                    StartupOptions.at(project, old.startup.flags, old.startup.yolo), session.id
                )
        except LockHeld as held:
            question = Question(str(held), ("Go on in a copy of it", "Leave it"), yes_or_no=True)
            if await old.front_end.confirm(question) != 0:
                return False
            return await self.resume(fork_session(old.runtime.db, project, session))
        return True

    async def close(self) -> None:
        self._background_task.cancel()
        await self.chat.close()

    async def _offer_local_model(self) -> None:
        chat = self.chat
        if not (chat.missing_key and (models := await chat.runtime.providers.local_models())):
            return
        title = "There is no key, but Ollama is running here. Use one of its models?"
        note = "To make one the default, set `model` in your config.yaml."
        chosen = await chat.front_end.confirm(Question(title, (*models, "Not now"), note))
        if chosen is not None and chosen < len(models):
            chat.use_model(models[chosen])

    async def _offer_trust(self) -> None:
        chat = self.chat
        if not (withheld := chat.startup.config.withheld):
            return
        question = Question(
            _TRUST_QUESTION,
            ("Not now", "Trust it until this changes"),
            "\n".join(format_trust_lines(withheld)),
        )
        if await chat.front_end.confirm(question) == 1:
            save_trust(chat.project, withheld)
            await chat.idle()
            chat.require_saved()
            startup = StartupOptions.at(chat.project, chat.startup.flags, chat.startup.yolo)
            chat.session.close()
            await self._replace(startup, chat.session_id or None)

    async def _replace(self, startup: StartupOptions, session_id: str | None) -> None:
        """Open a new chat and close the old one. If the new one cannot open, the old stays."""
        old, old_task = self.chat, self._background_task
        old.require_idle()
        old.require_saved()
        self._open_chat(startup, session_id)
        if old.read_only:
            self.chat.toggle_read_only()
        old_task.cancel()
        await old.close()

    def _open_chat(self, startup: StartupOptions, session_id: str | None) -> None:
        self.chat: Chat = Chat(startup, self._emit, self._asker, session_id)
        self._background_task = asyncio.create_task(_run_background_tasks(self.chat))


async def _run_background_tasks(chat: Chat) -> None:
    await asyncio.gather(_save_periodically(chat), chat.poll_periodically())


async def _save_periodically(chat: Chat) -> None:
    """Retry failed saves. This is a separate loop, since a full disk may end the polling."""
    while True:
        await asyncio.sleep(SAVE_RETRY_SECONDS)
        chat.save()
