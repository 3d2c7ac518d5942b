"""The one way in which neo runs `gh`, whose job are the login, Enterprise hosts and paging."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from neo_tui.config.errors import NeoError
from neo_tui.config.programs import find_program, own_path
from neo_tui.config.wording import duration, one_line
from neo_tui.safety.masking import masker_at

Json = dict[str, Any]

TIMEOUT = 120
_LOGGED_OUT = 4  # gh's exit status
_UNSTATED_WAIT = 60  # what GitHub asks for when it names no time
_DECORATING = ("GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE")
# A recent gh prints a coloured log only with this option, which an older one refuses.
_COLOURS = "--allow-escape-sequences"
_HEAD = re.compile(rb"(?:\A|\n)HTTP/[\d.]+ (\d{3})[^\n]*\n((?:[^\r\n]+\r\n)*)\r\n")


class GitHubError(NeoError):
    """A request failed. If it is none of the kinds below, a later one may succeed."""


class NoAccess(GitHubError):
    """gh is missing or logged out, which only the person can mend."""


class Refused(GitHubError):
    """GitHub understood, and said no."""


class NotFound(Refused):
    """Or hidden from this login: GitHub does not tell the two apart."""


class RateLimited(GitHubError):
    def __init__(self, until: float) -> None:
        clock = time.strftime("%H:%M", time.localtime(until))
        wait = duration(max(until - time.time(), 0))
        super().__init__(f"GitHub's rate limit is used up. Try again at {clock}, in {wait}.")
        self.until = until


class _Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class _Fault(msgspec.Struct):
    code: str
    field: str = "request"
    message: str = ""


class _Refusal(msgspec.Struct):
    errors: list[str | _Fault]


def run_gh(
    *arguments: str, folder: Path = Path("/"), stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    if (program := find_program("gh")) is None:
        raise NoAccess(
            "This needs GitHub's `gh`, which was not found. "
            "Install it from https://cli.github.com, then run `gh auth login`."
        )
    env = {name: value for name, value in os.environ.items() if name not in _DECORATING}
    env |= {"PATH": own_path(), "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
    try:
        ran = subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=env,
            input=stdin,
            capture_output=True,
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise GitHubError(f"GitHub did not answer in {duration(TIMEOUT)}. Try again.") from None
    if ran.returncode == _LOGGED_OUT or b"(HTTP 401)" in ran.stderr or b"HTTP 401:" in ran.stderr:
        raise NoAccess("`gh` is not logged in, or its login has expired. Run `gh auth login`.")
    return ran


def request(
    host: str, path: str, *options: str, what: str, body: Json | None = None
) -> list[bytes]:
    """The body of each page. `what` names the subject in a message, as in "issue acme/shop#3"."""
    options += ("--input=-",) if body else ()
    stdin = json.dumps(masker_at(None).mask_all(body)).encode() if body else b""
    command = ("api", f"--hostname={host}", "--include", *options)
    ran = run_gh(*command, "--", path, stdin=stdin)
    if not body and _COLOURS.encode() in ran.stderr:
        ran = run_gh(*command, _COLOURS, "--", path)
    # A log can hold anything, also what looks like the head of a further page.
    _, *parts = _HEAD.split(ran.stdout, maxsplit=0 if "--paginate" in options else 1)
    pages = [
        _Response(int(status), _headers(head), content)
        for status, head, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    if ran.returncode or not pages:
        raise _explain(pages[-1] if pages else _Response(0, {}, b""), complaint(ran), what)
    return [page.body for page in pages]


def parsed(page: bytes) -> Any:
    try:
        return json.loads(page)
    except ValueError:
        raise GitHubError(
            "The answer from GitHub is not JSON. Is a proxy or a sign-in page in the way?"
        ) from None


def complaint(ran: subprocess.CompletedProcess[bytes]) -> str:
    return one_line(ran.stderr.decode(errors="replace").removeprefix("gh: "), 400).rstrip(".")


def not_found(what: str) -> NotFound:
    return NotFound(f"GitHub has no {what}, or your login cannot see it. See `gh auth status`.")


def _headers(head: bytes) -> dict[str, str]:
    pairs = (line.partition(": ") for line in head.decode(errors="replace").splitlines())
    return {name.lower(): value for name, _, value in pairs}


def _explain(last: _Response, said: str, what: str) -> GitHubError:
    if last.status == 429 or "rate limit" in said.lower():
        if (wait := last.headers.get("retry-after", "")).isdecimal():
            return RateLimited(time.time() + int(wait))
        if last.headers.get("x-ratelimit-remaining") == "0":
            return RateLimited(float(last.headers["x-ratelimit-reset"]))
        return RateLimited(time.time() + _UNSTATED_WAIT)
    if last.status in (404, 410):
        return not_found(what)
    if 400 <= last.status < 500:
        return Refused(f"GitHub refused a request about {what}: {_reasons(last.body) or said}.")
    return GitHubError(f"A request to GitHub about {what} failed: {said}.")


def _reasons(body: bytes) -> str:
    """gh prints only the message, which is often just "Validation Failed"."""
    try:
        errors = msgspec.json.decode(body, type=_Refusal).errors
    except msgspec.DecodeError:
        return ""
    reasons = (
        each if isinstance(each, str) else each.message or f"{each.field}: {each.code}"
        for each in errors
    )
    return one_line("; ".join(reasons), 400).rstrip(".")
