"""Say what a failure of the SDK means: wait and retry, change the request, or tell the person."""

import re
from typing import TYPE_CHECKING

from neo_tui.agent.protocols import (
    ContentRejected,
    ContextOverflow,
    ProviderError,
    TransientError,
)

if TYPE_CHECKING:
    from anthropic import APIError, APIStatusError

# The API has no error codes for most of these, so its words are all there is to go by.
_OVERFLOW = re.compile(r"prompt is too long|exceed.{0,30}context (limit|size|window)", re.I)
_THINKING = re.compile(r"thinking.*(signature|modified|bound)|signature.*thinking", re.I | re.S)
_IMAGE = re.compile(r"\bimages?\b", re.I)
_TRANSIENT_TYPES = ("overloaded_error", "rate_limit_error", "api_error", "timeout_error")


def explain(error: "APIError", model_id: str) -> ProviderError:
    from anthropic import APIConnectionError, APIStatusError, APITimeoutError

    server = error.request.url.netloc.decode()
    match error:
        case APITimeoutError():
            return TransientError(f"{server} went silent.")
        case APIConnectionError():
            return TransientError(f"The connection to {server} failed.")
        case APIStatusError():
            return _explain_status(error, server, model_id)
    return ProviderError(f"{server} sent a reply that neo cannot read: {error.message}")


def _explain_status(error: "APIStatusError", server: str, model_id: str) -> ProviderError:
    status, kind = error.status_code, str(error.type)
    said = " ".join(str(error.api_message or error.message).split())[:400].rstrip(".") + "."
    if status == 413 or kind == "exceed_context_size_error" or _OVERFLOW.search(said):
        return ContextOverflow(said)
    if kind == "invalid_request_error" and _THINKING.search(said):
        return ContentRejected(said, "thinking")
    if status in (400, 500) and _IMAGE.search(said):
        return ContentRejected(said, "images")
    if status == 401:
        return ProviderError(
            f"{server} refused the API key: {said} Set ANTHROPIC_API_KEY, or paste a key into neo."
        )
    if status == 404:
        return ProviderError(f"{server} has no model {model_id}: {said} Check `model`.")
    if "spend_limit" in (error.error_code or ""):
        return ProviderError(f"Your account reached its spend limit: {said}")
    # Once a stream has begun the status is 200, whatever goes wrong.
    if status in (408, 409, 429) or status >= 500 or (status == 200 and kind in _TRANSIENT_TYPES):
        reason = {
            "overloaded_error": "The model is overloaded.",
            "rate_limit_error": "Rate limited.",
        }
        return TransientError(reason.get(kind, f"{server} failed: {said}"), _retry_after(error))
    return ProviderError(f"{server} refused the request: {said}")


def _retry_after(error: "APIStatusError") -> float | None:
    seconds = error.response.headers.get("retry-after", "")
    return float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None
