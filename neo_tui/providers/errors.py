"""Say what a failure of an SDK means: wait and retry, change the request, or tell the person."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from neo_tui.agent.protocols import (
    ContentRejected,
    ContextOverflow,
    ProviderError,
    TransientError,
)
from neo_tui.config.providers import key_variable
from neo_tui.masking.masker import mask_known
from neo_tui.providers.models import Model

# Most of these have no error code, so a server's words are all there is to go by.
_OVERFLOW = re.compile(
    r"(prompt|input) is too long|exceed.{0,30}context.(limit|size|window|length)"
    r"|context_length_exceeded|maximum context length|input token count.*exceeds",
    re.I,
)
_THINKING = re.compile(
    r"thinking.*(signature|modified|bound)|signature.*thinking|encrypted.content"
    r"|thought.signature",
    re.I | re.S,
)
_IMAGE = re.compile(r"(\b|_)images?(\b|_)|multimodal", re.I)
_BAD_KEY = re.compile(r"valid API key|API key not valid", re.I)
_QUOTA_SPENT = re.compile(r"spend_limit|insufficient_quota")
_RATE_LIMITED = re.compile(r"rate_limit|throttling", re.I)
_TRANSIENT = re.compile(
    r"overloaded|api_error|timeout|server_?error|internalServer|unavailable|modelStreamError", re.I
)
_SIGN_IN_HINTS = {
    "bedrock": "Bedrock needs neo's `bedrock` extra, AWS credentials, and AWS_REGION.",
    "vertex": "Vertex needs neo's `vertex` extra, `gcloud auth application-default login`,"
    " and ANTHROPIC_VERTEX_PROJECT_ID.",
    "ollama": "Run `ollama signin`, or set OLLAMA_API_KEY.",
}


def translate_sdk_error(error: Any, sdk: Any, model: Model) -> ProviderError:
    """Translate an error of either SDK, which name and shape their errors alike."""
    server = error.request.url.netloc.decode()
    if isinstance(error, sdk.APITimeoutError):
        return TransientError(f"{server} went silent.")
    if isinstance(error, sdk.APIConnectionError):
        return TransientError(f"The connection to {server} failed.")
    if not isinstance(error, sdk.APIStatusError):
        return translate_error_body(error.body or error.message, model, server)
    headers, body = error.response.headers, error.body or error.message
    if target := headers.get("x-redirected-to"):
        return ProviderError(
            f"{server} redirects to {target}, which was not sent your key. If you trust that "
            "server, make it the base URL."
        )
    meaning = translate_error_body(
        body, model, server, error.status_code, _parse_retry_after(headers)
    )
    is_final = isinstance(meaning, TransientError) and headers.get("x-should-retry") == "false"
    return ProviderError(f"{meaning} The server says not to try again.") if is_final else meaning


def translate_error_body(
    body: object, model: Model, server: str, status: int = 200, wait: float | None = None
) -> ProviderError:
    """Classify a server's error. Once a stream has begun, the status is 200 whatever goes wrong."""
    fields = _error_fields(body)
    said = " ".join(mask_known(str(fields.get("message") or body)).split())[:400].rstrip(".") + "."
    codes = " ".join(str(fields.get(name, "")) for name in ("type", "code", "details", "metadata"))
    if status == 200 and isinstance(fields.get("code"), int):
        status = fields["code"]
    if status == 413 or _OVERFLOW.search(f"{said} {codes}"):
        return ContextOverflow(said)
    if status in (200, 400) and _THINKING.search(f"{said} {codes}"):
        return ContentRejected(said, "thinking")
    if status in (200, 400, 404, 500) and _IMAGE.search(said):
        return ContentRejected(said, "images")
    if status == 401 or (status == 400 and _BAD_KEY.search(said)):
        return ProviderError(
            format_sign_in_error(model.provider, f"{server} refused the API key: {said}")
        )
    if status == 404:
        return ProviderError(f"{server} has no model {model.id}: {said} Check `model`.")
    if status == 402 or _QUOTA_SPENT.search(codes):
        return ProviderError(f"Your account reached its spend limit: {said}")
    if status == 429 or (status == 200 and _RATE_LIMITED.search(codes)):
        asked = re.search(r"retryDelay': '(\d+)", codes)  # Google says it in the body.
        return TransientError("Rate limited.", float(asked[1]) if asked else wait)
    if status in (408, 409) or status >= 500 or (status == 200 and _TRANSIENT.search(codes)):
        reason = "The model is overloaded." if "overloaded" in codes else f"{server} failed: {said}"
        return TransientError(reason, wait)
    return ProviderError(f"{server} refused the request: {said}")


def format_sign_in_error(provider: str, cause: str) -> str:
    remedy = (
        _SIGN_IN_HINTS.get(provider) or f"Set {key_variable(provider)}, or paste a key into neo."
    )
    return f"{cause.strip().rstrip('.')}. {remedy}"


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait, from `retry-after-ms` or `retry-after` (seconds or a date)."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", count := headers.get(name, "")):
            return float(count) * unit
    date = parsedate_tz(headers.get("retry-after"))
    return max(0, mktime_tz(date) - time.time()) if date else None


def _error_fields(body: object) -> dict[str, Any]:
    match body:
        case [inner, *_] | {"error": inner}:  # Google wraps its errors in a list.
            return _error_fields(inner)
        case dict():
            return body
    return {"message": body}
