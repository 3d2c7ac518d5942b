"""Run `gh`, which handles login, Enterprise hosts and paging. All GitHub requests go here."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from neo_tui.config.errors import NeoError
from neo_tui.config.format import format_duration, one_line
from neo_tui.config.programs import find_program, trusted_path
from neo_tui.masking.masker import masker_at

Json = dict[str, Any]

TIMEOUT = 120
_LOGGED_OUT = 4  # gh's exit status
_DEFAULT_RETRY_SECONDS = 60  # what GitHub asks for when it names no time
_OUTPUT_VARIABLES = ("GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE")
# A recent gh prints a coloured log only with this option, which an older one refuses.
_ALLOW_ESCAPES_FLAG = "--allow-escape-sequences"
_RESPONSE_HEAD = re.compile(rb"(?:\A|\n)HTTP/[\d.]+ (\d{3})[^\n]*\n((?:[^\r\n]+\r\n)*)\r\n")


class GitHubError(NeoError):
    """A request failed. If it is none of the kinds below, a later one may succeed."""


class GitHubAuthError(GitHubError):
    """gh is missing or logged out, which only the user can fix."""


class GitHubRefused(GitHubError):
    """GitHub understood the request and refused it."""


class GitHubNotFound(GitHubRefused):
    """The resource is missing or hidden from this login. GitHub does not say which."""


class RateLimited(GitHubError):
    def __init__(self, until: float) -> None:
        clock = time.strftime("%H:%M", time.localtime(until))
        wait = format_duration(max(until - time.time(), 0))
        super().__init__(f"GitHub's rate limit is used up. Try again at {clock}, in {wait}.")
        self.until = until


class _Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class _ErrorDetail(msgspec.Struct):
    code: str
    field: str = "request"
    message: str = ""


class _ErrorBody(msgspec.Struct):
    errors: list[str | _ErrorDetail]


def run_gh(
    *arguments: str, folder: Path = Path("/"), stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    if (program := find_program("gh")) is None:
        raise GitHubAuthError(
            "This needs GitHub's `gh`, which was not found. "
            "Install it from https://cli.github.com, then run `gh auth login`."
        )
    env = {name: value for name, value in os.environ.items() if name not in _OUTPUT_VARIABLES}
    env |= {"PATH": trusted_path(), "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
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
        raise GitHubError(
            f"GitHub did not answer in {format_duration(TIMEOUT)}. Try again."
        ) from None
    if ran.returncode == _LOGGED_OUT or b"(HTTP 401)" in ran.stderr or b"HTTP 401:" in ran.stderr:
        raise GitHubAuthError(
            "`gh` is not logged in, or its login has expired. Run `gh auth login`."
        )
    return ran


def request(
    host: str, path: str, *options: str, what: str, body: Json | None = None
) -> list[bytes]:
    """Send a request and return each page's body. `what` is for messages: "issue acme/shop#3"."""
    options += ("--input=-",) if body else ()
    stdin = json.dumps(masker_at(None).mask_all(body)).encode() if body else b""
    command = ("api", f"--hostname={host}", "--include", *options)
    ran = run_gh(*command, "--", path, stdin=stdin)
    if not body and _ALLOW_ESCAPES_FLAG.encode() in ran.stderr:
        ran = run_gh(*command, _ALLOW_ESCAPES_FLAG, "--", path)
    # A log can hold anything, also what looks like the head of a further page.
    _, *parts = _RESPONSE_HEAD.split(ran.stdout, maxsplit=0 if "--paginate" in options else 1)
    pages = [
        _Response(int(status), _parse_headers(head), content)
        for status, head, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]
    if ran.returncode or not pages:
        raise _error_from_response(
            pages[-1] if pages else _Response(0, {}, b""), format_stderr(ran), what
        )
    return [page.body for page in pages]


def parse_json(page: bytes) -> Any:
    try:
        return json.loads(page)
    except ValueError:
        raise GitHubError(
            "The answer from GitHub is not JSON. Is a proxy or a sign-in page in the way?"
        ) from None


def format_stderr(ran: subprocess.CompletedProcess[bytes]) -> str:
    return one_line(ran.stderr.decode(errors="replace").removeprefix("gh: "), 400).rstrip(".")


def not_found_error(what: str) -> GitHubNotFound:
    return GitHubNotFound(
        f"GitHub has no {what}, or your login cannot see it. See `gh auth status`."
    )


def _parse_headers(head: bytes) -> dict[str, str]:
    pairs = (line.partition(": ") for line in head.decode(errors="replace").splitlines())
    return {name.lower(): value for name, _, value in pairs}


def _error_from_response(last: _Response, stderr: str, what: str) -> GitHubError:
    if last.status == 429 or "rate limit" in stderr.lower():
        if (wait := last.headers.get("retry-after", "")).isdecimal():
            return RateLimited(time.time() + int(wait))
        if last.headers.get("x-ratelimit-remaining") == "0":
            return RateLimited(float(last.headers["x-ratelimit-reset"]))
        return RateLimited(time.time() + _DEFAULT_RETRY_SECONDS)
    if last.status in (404, 410):
        return not_found_error(what)
    if 400 <= last.status < 500:
        return GitHubRefused(
            f"GitHub refused a request about {what}: {_format_error_details(last.body) or stderr}."
        )
    return GitHubError(f"A request to GitHub about {what} failed: {stderr}.")


def _format_error_details(body: bytes) -> str:
    """Return an error's details. gh prints only the message, often just "Validation Failed"."""
    try:
        errors = msgspec.json.decode(body, type=_ErrorBody).errors
    except msgspec.DecodeError:
        return ""
    reasons = (
        each if isinstance(each, str) else each.message or f"{each.field}: {each.code}"
        for each in errors
    )
    return one_line("; ".join(reasons), 400).rstrip(".")
