"""A search that the provider makes is shown as a call is, wherever a session is read."""

import json

import pytest

from harness.script import Say
from neo_tui.agent.messages import Reply
from neo_tui.session.call_display import find_web_searches, format_call_title

PAGE = {"type": "web_search_result", "title": "Calendar", "url": "https://example.com/today"}


def search(id, query, content):
    asking = {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": query}}
    return asking, {"type": "web_search_tool_result", "tool_use_id": id, "content": content}


REPLY = Say(
    "Let me look.",
    *search("srvtoolu_1", "the date", [PAGE]),
    *search("srvtoolu_2", "the time", {"error_code": "max_uses_exceeded"}),
    "It is Tuesday.",
)


async def test_a_search_has_a_row_in_its_place(shell, model):
    model.script(REPLY)
    async with shell() as screen:
        await screen.send("what day is it?")
        await screen.sees("max_uses_exceeded")
        rows = ("Let me look.", "✓ Web search the date  1 page", "✗ Web search", "It is Tuesday.")
        places = [screen.text.index(row) for row in rows]
        assert places == sorted(places) and screen.text.count("It is Tuesday.") == 1
        await screen.click("the date")
        await screen.sees("Calendar https://example.com/today")


def test_it_is_told_without_a_screen_and_exported(model, neo):
    model.script(REPLY, REPLY)
    assert "· Web search the date\n" in neo("-p", "what day is it?").stderr
    assert "Tool: Web search the date\n" in neo("--plain", stdin="what day is it?\n").stdout
    session = json.loads(neo("sessions", "--json").stdout)[0]
    assert "**Web search the date** 1 page" in neo("sessions", "export", session["id"]).stdout


@pytest.mark.parametrize(
    ("item", "title", "failed"),
    [
        ({"action": {"type": "search", "queries": ["date", "time"]}}, "date; time", False),
        ({"action": {"type": "open_page", "url": PAGE["url"]}}, PAGE["url"], False),
        ({"action": {"type": "search", "query": "date"}, "status": "failed"}, "date", True),
    ],
)
def test_openais_searches_read_alike(item, title, failed):
    ((call, result),) = find_web_searches(Reply([{"type": "web_search_call", "echo": item}]))
    assert (format_call_title(call, "/shop"), result.failed) == (f"Web search {title}", failed)
