"""What the SDKs allow for, and what compatible servers are known to do."""

import time
from email.utils import formatdate

import anthropic
import httpx2
import pytest

from harness.script import Call, Say
from neo_tui.agent.protocols import TransientError
from neo_tui.providers.errors import translate_sdk_error
from neo_tui.providers.models import Model


def meaning_of(headers):
    request = httpx2.Request("POST", "http://127.0.0.1/v1/messages")
    response = httpx2.Response(429, headers=headers, request=request)
    error = anthropic.APIStatusError("Slow down", response=response, body=None)
    return translate_sdk_error(error, anthropic, Model("opus"))


def test_a_wait_is_read_in_each_of_its_forms():
    assert meaning_of({"retry-after": "2", "retry-after-ms": "1500"}).retry_after == 1.5
    tomorrow = formatdate(time.time() + 86_400, usegmt=True)
    assert meaning_of({"retry-after": tomorrow}).retry_after == pytest.approx(86_400, abs=600)
    assert meaning_of({"retry-after": "soon"}).retry_after is None


def test_a_server_can_say_that_no_retry_would_help():
    assert not isinstance(meaning_of({"x-should-retry": "false"}), TransientError)


async def test_calls_that_share_an_id_get_their_own_results(model, open_chat, repo):
    repo.write({"a": "First", "b": "Second"})
    model.script(Say(*(Call("read_file", {"path": name}, "call_0") for name in "ab")), "Done")
    await open_chat().say("read both")
    assert model.sent == ["1\tFirst", "1\tSecond"]
