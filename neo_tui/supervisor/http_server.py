"""Serve the token-protected loopback endpoints that accept messages, notifications and watches.

The manual and the settings call this server the door.
"""

import asyncio
import hmac
import os
import secrets
import socket
import time
from collections import deque
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct, field

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.format import one_line
from neo_tui.journal import entries as journal
from neo_tui.journal.entries import Origin
from neo_tui.repo.github.gh import GitHubError, GitHubNotFound
from neo_tui.store.database import Database, run_in_db_thread, transaction
from neo_tui.supervisor import messages
from neo_tui.supervisor.context import DaemonContext
from neo_tui.supervisor.inbox import HEADLINE_LENGTH, notify
from neo_tui.supervisor.store import find_supervisor, publish_address, remove_address, validate_name
from neo_tui.supervisor.watches.control import add_external_watch

MAX_BYTES = 64 * 1_024
MAX_REQUESTS_PER_MINUTE = 60
READ_SECONDS = 10

NonBlankText = Annotated[str, Meta(pattern=r"\S")]


class RequestBody(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: Annotated[NonBlankText, Meta(max_length=80)] = field(name="from")


class MessageBody(RequestBody, frozen=True):
    text: NonBlankText
    to: str | None = None  # a supervisor's name

    def handle(self, db: Database, context: DaemonContext) -> dict[str, object]:
        name = self.to or context.name
        if name != context.name and not find_supervisor(db, validate_name(name)).started_at:
            raise UsageError(f"There is no supervisor {name}. Leave out `to` for {context.name}.")
        return {
            "id": messages.send_external_message(db, name, context.project, self.text, self.source)
        }


class NotificationBody(RequestBody, frozen=True):
    text: NonBlankText

    def handle(self, db: Database, context: DaemonContext) -> dict[str, object]:
        # The entry is about no repository, so the journal would miss this project's secrets.
        source, text = context.masker.mask_all((self.source, self.text.strip()))
        source = one_line(source, 80)
        headline = f"From {source}: {text}"
        with transaction(db):
            journal.write(db, Origin(), "handoff.notification", headline, source=source)
            is_short = one_line(headline, HEADLINE_LENGTH) == headline
            return {"id": notify(db, Origin(), headline, "" if is_short else text).id}


class WatchBody(RequestBody, frozen=True):
    pr: NonBlankText
    note: str = ""

    def handle(self, db: Database, context: DaemonContext) -> dict[str, object]:
        if "/" not in self.pr:  # A bare number would be one of wherever the daemon was started.
            raise UsageError("Give `pr` as OWNER/REPO#N, or as its URL.")
        watch, is_new = add_external_watch(db, context.project, self.pr, self.source, self.note)
        return {"id": watch.id, "url": watch.url, "mode": watch.mode, "new": is_new}


ROUTES: dict[str, type[MessageBody | NotificationBody | WatchBody]] = {
    "/messages": MessageBody,
    "/notifications": NotificationBody,
    "/watches": WatchBody,
}


async def run_server(context: DaemonContext, port: int) -> None:
    """Serve requests until cancelled."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise NeoError(f"Cannot listen on port {port}: {cause}. Change `door.port`.") from None
    with listener:
        handler = _RequestHandler(context, listener.getsockname()[1])
        server = web.Server(handler.respond, access_log=None, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            publish_address(f"http://{handler.hosts[0]}", handler.token)
            await asyncio.Event().wait()
        finally:
            remove_address()
            await runner.cleanup()


class _HttpError(Exception):
    def __init__(self, status: int, reason: str, **headers: str) -> None:
        self.status, self.reason, self.headers = status, reason, headers


class _RequestHandler:
    def __init__(self, context: DaemonContext, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        self.hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._context = context
        self._request_times: deque[float] = deque(maxlen=MAX_REQUESTS_PER_MINUTE)
        context.masker.learn(self.token, "DOOR_TOKEN")

    async def respond(self, request: web.BaseRequest) -> web.Response:
        try:
            self._check_caller(request)
            return web.json_response(await self._route(request), status=201)
        except _HttpError as refusal:
            headers = {name.replace("_", "-"): value for name, value in refusal.headers.items()}
            body = {"error": refusal.reason}
            return web.json_response(body, status=refusal.status, headers=headers)

    def _check_caller(self, request: web.BaseRequest) -> None:
        """Check the token, and refuse web pages, which can reach loopback by DNS rebinding too."""
        if request.headers.get("Host", "").lower() not in self.hosts:
            raise _HttpError(403, f"The Host must be {self.hosts[0]}.")
        if "Origin" in request.headers:
            raise _HttpError(403, "The door is closed to web pages. Send no Origin.")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip().encode(errors="replace")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given, self.token.encode()):
            reason = "Send `Authorization: Bearer TOKEN`. `neo webhooks door` names its file."
            raise _HttpError(401, reason, WWW_Authenticate="Bearer")

    async def _route(self, request: web.BaseRequest) -> dict[str, object]:
        if (kind := ROUTES.get(request.path)) is None:
            raise _HttpError(404, f"The door has only {', '.join(ROUTES)}.")
        if request.method != "POST":
            raise _HttpError(405, "The door takes only POST.", Allow="POST")
        body = await _read_body(request)
        try:
            parsed = msgspec.json.decode(body.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            fields = ", ".join(field.encode_name for field in msgspec.structs.fields(kind))
            raise _HttpError(400, f"{error}. Send a JSON object, in UTF-8, of {fields}.") from None
        self._check_rate_limit()
        try:
            return await run_in_db_thread(lambda db: parsed.handle(db, self._context))
        except GitHubError as error:
            raise _HttpError(
                404 if isinstance(error, GitHubNotFound) else 502, str(error)
            ) from None
        except NeoError as error:
            raise _HttpError(400, str(error)) from None

    def _check_rate_limit(self) -> None:
        now = time.monotonic()
        if (
            len(self._request_times) == MAX_REQUESTS_PER_MINUTE
            and now - self._request_times[0] < 60
        ):
            raise _HttpError(
                429, f"The door takes {MAX_REQUESTS_PER_MINUTE} a minute.", Retry_After="60"
            )
        self._request_times.append(now)


async def _read_body(request: web.BaseRequest) -> bytes:
    too_large = _HttpError(413, f"The body is over the limit of {MAX_BYTES // 1_024} KB.")
    if (request.content_length or 0) > MAX_BYTES:
        raise too_large
    try:
        await asyncio.wait_for(request.content.readexactly(MAX_BYTES + 1), READ_SECONDS)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    except TimeoutError:
        raise _HttpError(408, f"The body took over {READ_SECONDS} seconds to arrive.") from None
    raise too_large
