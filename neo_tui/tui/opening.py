"""Put a saved session on screen, wherever it was made and whoever has it open."""

from typing import TYPE_CHECKING

from neo_tui.chat.launch import Launch
from neo_tui.safety.trust import listed, trust
from neo_tui.session.catalog import find_session, place_of
from neo_tui.session.questions import Question
from neo_tui.store.locks import Held
from neo_tui.tui.chat_view import ChatView

if TYPE_CHECKING:
    from neo_tui.chat.chat import Chat


async def open_first(view: ChatView, session_id: str | None) -> None:
    try:
        await view.link.open(view.launch, session_id)
    except Held:
        await view.link.open(view.launch, None)
        await open_session(view, session_id or "")
    else:
        await _offer_trust(view)


async def open_session(view: ChatView, session_id: str) -> bool:
    """Whether it, or a fork of it, is now on screen."""
    if session_id == view.status.session_id:
        return True
    launch = await view.link.call(lambda chat: _launch_for(chat, session_id))
    elsewhere = launch is not view.launch
    try:
        if not elsewhere:
            await view.link.call(lambda chat: chat.switch_to(session_id))
        else:
            await view.link.open(launch, session_id)
    except Held as error:
        view.link.deliver()
        options = ("Go on in a copy of it", "Leave it")
        if await view.ask(Question(str(error), options, yes_or_no=True, takes_words=False)) != 0:
            return False
        fork = await view.link.call(lambda chat: _fork(chat, launch, session_id))
        return await open_session(view, fork)
    view.link.deliver()
    if elsewhere:
        view.attempt(_offer_trust(view))
    return True


async def _offer_trust(view: ChatView) -> None:
    view.link.deliver()
    launch = view.launch
    if not (withheld := launch.config.withheld) or view.status.busy_since:
        return
    title = "Trust this repository's neo.yaml? It would run programs or widen what neo may do."
    note = "\n".join(listed(withheld))
    if (
        await view.ask(
            Question(title, ("Not now", "Trust it until this changes"), note, takes_words=False)
        )
        == 1
    ):
        await view.link.call(lambda _: trust(launch.config.place, withheld))
        trusted = await view.link.call(
            lambda _: Launch.at(launch.config.place, launch.flags, launch.yolo)
        )
        await view.link.open(trusted, view.status.session_id or None)


def _launch_for(chat: "Chat", session_id: str) -> Launch:
    place = place_of(find_session(chat.wiring.db, session_id), chat.place)
    return (
        chat.launch
        if place is chat.place
        else Launch.at(place, chat.launch.flags, chat.launch.yolo)
    )


def _fork(chat: "Chat", launch: Launch, session_id: str) -> str:
    from neo_tui.session.housekeeping import fork_session

    db = chat.wiring.db
    return fork_session(db, launch.config.place, find_session(db, session_id))
