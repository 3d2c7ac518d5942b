from hypothesis import given
from hypothesis import strategies as st

from harness.rules import broken_rules, extends
from neo_tui.agent.history import INTERRUPTED_CALL_TEXT, History
from neo_tui.agent.messages import Prompt, Reply, ToolResult, replace_surrogates, text_block

ASKED = Prompt([text_block("go")])


def use(id):
    return {"type": "tool_use", "id": id, "name": "bash", "input": {}}


def request(history):
    return {"system": "", "tools": [], "messages": history.turns()}


ids = st.sampled_from(["a", "b", "c", "a.b:c", "a_b_c", ""])
blocks = st.one_of(
    st.sampled_from(["", " \n", "words"]).map(text_block),
    st.just({"type": "thinking", "thinking": "", "signature": "s"}),
    ids.map(use),
)
messages = st.one_of(
    st.sampled_from(["", "hello"]).map(lambda text: Prompt([text_block(text)])),
    st.lists(blocks, max_size=4).map(Reply),
    st.builds(ToolResult, ids, st.just("bash"), st.sampled_from(["", "output"])),
)


@given(st.lists(messages, max_size=12))
def test_any_stored_messages_make_a_valid_request(stored):
    assert list(broken_rules(request(History([*stored, ASKED])))) == []


@given(st.lists(messages, max_size=8), st.lists(messages, max_size=8))
def test_each_request_begins_with_the_one_before_it_also_after_a_reload(first, later):
    earlier = request(History([*first, ASKED]))
    assert extends(earlier, request(History([*first, ASKED, *later, ASKED])))


def test_a_call_cut_short_is_answered_with_a_warning_that_it_may_have_had_effects():
    history = History([ASKED, Reply([use("a"), use("b")]), ToolResult("a", "bash", "done")])
    assert [block["content"] for block in history.turns()[-1]["content"]] == [
        "done",
        INTERRUPTED_CALL_TEXT,
    ]


def test_results_follow_the_order_of_the_calls():
    results = [ToolResult(id, "bash", id) for id in "ba"]
    history = History([ASKED, Reply([use("a"), use("b")]), *results])
    assert [block["tool_use_id"] for block in history.turns()[-1]["content"]] == ["a", "b"]


def test_unknown_blocks_and_empty_thinking_are_echoed_unchanged():
    content = [{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "new", "x": [1]}]
    assert History([ASKED, Reply(content)]).turns()[1]["content"] == content


def test_lone_surrogates_are_replaced_and_split_pairs_are_joined():
    assert replace_surrogates({"k\udc80": ["a\ud83d", "\ud83d\ude00"]}) == {
        "k\ufffd": ["a\ufffd", "😀"]
    }
