"""Listen on loopback, and let in only a program that can read the person's own files."""

import asyncio
import hmac
import os
import secrets
import socket
import time
from collections import deque

import msgspec
from aiohttp import web

from neo_tui.config.errors import NeoError
from neo_tui.repo.github.gh import GitHubError, NotFound
from neo_tui.store.threads import off_loop
from neo_tui.supervisor.door import address
from neo_tui.supervisor.door.handoffs import HANDOFFS
from neo_tui.supervisor.station import Station

MAX_BYTES = 64 * 1_024
MOST_A_MINUTE = 60
READ_SECONDS = 10


async def open_door(station: Station, port: int) -> None:
    """Until it is cancelled."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise NeoError(f"Cannot listen on port {port}: {cause}. Change `door.port`.") from None
    with listener:
        door = _Door(station, listener.getsockname()[1])
        server = web.Server(door.answer, access_log=None, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            address.publish(f"http://{door.hosts[0]}", door.token)
            await asyncio.Event().wait()
        finally:
            address.withdraw()
            await runner.cleanup()


class _Refused(Exception):
    def __init__(self, status: int, reason: str, **headers: str) -> None:
        self.status, self.reason, self.headers = status, reason, headers


class _Door:
    def __init__(self, station: Station, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        self.hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._station = station
        self._admitted: deque[float] = deque(maxlen=MOST_A_MINUTE)
        station.masker.learn(self.token, "DOOR_TOKEN")

    async def answer(self, request: web.BaseRequest) -> web.Response:
        try:
            self._check_caller(request)
            return web.json_response(await self._take(request), status=201)
        except _Refused as refusal:
            headers = {name.replace("_", "-"): value for name, value in refusal.headers.items()}
            body = {"error": refusal.reason}
            return web.json_response(body, status=refusal.status, headers=headers)

    def _check_caller(self, request: web.BaseRequest) -> None:
        """A web page can reach loopback too, also under a name of its own that leads here."""
        if request.headers.get("Host", "").lower() not in self.hosts:
            raise _Refused(403, f"The Host must be {self.hosts[0]}.")
        if "Origin" in request.headers:
            raise _Refused(403, "The door is closed to web pages. Send no Origin.")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given, self.token.encode()):
            reason = "Send `Authorization: Bearer TOKEN`. `neo webhooks door` names its file."
            raise _Refused(401, reason, WWW_Authenticate="Bearer")

    async def _take(self, request: web.BaseRequest) -> dict[str, object]:
        if (kind := HANDOFFS.get(request.path)) is None:
            raise _Refused(404, f"The door has only {', '.join(HANDOFFS)}.")
        if request.method != "POST":
            raise _Refused(405, "The door takes only POST.", Allow="POST")
        body = await _body_of(request)
        try:
            handoff = msgspec.json.decode(body.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            fields = ", ".join(field.encode_name for field in msgspec.structs.fields(kind))
            raise _Refused(400, f"{error}. Send a JSON object, in UTF-8, of {fields}.") from None
        self._pace()
        try:
            return await off_loop(lambda db: handoff.take(db, self._station))
        except GitHubError as error:
            raise _Refused(404 if isinstance(error, NotFound) else 502, str(error)) from None
        except NeoError as error:
            raise _Refused(400, str(error)) from None

    def _pace(self) -> None:
        now = time.monotonic()
        if len(self._admitted) == MOST_A_MINUTE and now - self._admitted[0] < 60:
            raise _Refused(429, f"The door takes {MOST_A_MINUTE} a minute.", Retry_After="60")
        self._admitted.append(now)


async def _body_of(request: web.BaseRequest) -> bytes:
    too_large = _Refused(413, f"The body is over the limit of {MAX_BYTES // 1_024} KB.")
    if (request.content_length or 0) > MAX_BYTES:
        raise too_large
    try:
        await asyncio.wait_for(request.content.readexactly(MAX_BYTES + 1), READ_SECONDS)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    except TimeoutError:
        raise _Refused(408, f"The body took over {READ_SECONDS} seconds to arrive.") from None
    raise too_large
