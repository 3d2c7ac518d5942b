"""Settle where and with what a chat starts, while a mistake can still be one line on stderr."""

import os
import sys
from contextlib import closing

from neo_tui.chat.events import TAIL
from neo_tui.chat.launch import Launch
from neo_tui.cli.output import note
from neo_tui.cli.root import Options
from neo_tui.config.errors import UsageError
from neo_tui.providers import lazy_sdk
from neo_tui.session.catalog import Summary, find_session, latest_session, place_of
from neo_tui.session.events import Recorded
from neo_tui.store.database import connect
from neo_tui.tui import lean_textual


def prepare(options: Options, latest: bool, id: str | None) -> tuple[Launch, Summary | None]:
    lazy_sdk.install()
    place, session = options.place, None
    with closing(connect()) as db:
        if latest or id is not None:
            session = latest_session(db, place) if id is None else find_session(db, id)
            place = place_of(session, place)
    return Launch.at(place, {"model": options.model}, options.yolo), session


def open_shell(
    launch: Launch, session: Summary | None, typed: str = "", plain: bool = False
) -> int:
    if plain or (os.environ.get("TERM") == "dumb" and sys.stdin.isatty()):
        import asyncio

        from neo_tui.plain.repl import converse

        status, last = asyncio.run(converse(launch, session.id if session else None, typed))
    else:
        status, last = _full_screen(launch, session, typed)
    if last:
        note(f"Resume with: neo {'--plain ' * plain}resume {last}")
    return status


def _full_screen(launch: Launch, session: Summary | None, typed: str) -> tuple[int, str]:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The shell needs a terminal. To run one turn without, use `neo -p TEXT`.")
    lean_textual.install()
    from neo_tui.tui.app import NeoApp

    app = NeoApp(launch, session, typed, _tail_of(session) if session else ())
    app.run()
    return app.return_code or 0, app.last_session


def _tail_of(session: Summary) -> list[Recorded]:
    from neo_tui.session.log import read_entries

    with closing(connect()) as db:
        return read_entries(db, session.id, last=TAIL)
