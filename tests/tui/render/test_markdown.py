import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from neo_tui.tui.render import markdown_parser
from neo_tui.tui.render.markdown import Markdown
from neo_tui.tui.render.palette import DARK, LIGHT

PIECES = [
    *[
        "\n",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        " ",
        "  ",
        "    ",
        "\t",
        "word",
        "some longer words",
        "日本",
    ],
    *["# ", "#", "- ", "-", "* ", "1. ", "2", "7) ", "- [x] ", "> ", "---", "===", "**", "`", "|"],
    *[
        "```",
        "```python\n",
        "\n```\n",
        "~~~",
        '"""',
        "x = 1\n\n" * 9,
        "[a](b)",
        "[a]: b",
        "\x1b[1m",
    ],
    *["a | b\n", "-|-\n", "| a | b |\n|--|--:|\n", "| one two three | 2 |\n", "<T>", "- a\n"],
]
documents = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def shown(source, width=40):
    return [line.shown.rstrip() for line in Markdown(source).lines(width, DARK)]


@settings(max_examples=300)
@example("```a | b\nc\n-|-\n", [1], 20)
@given(documents, st.lists(st.integers(1, 25), min_size=1, max_size=5), st.integers(1, 50))
def test_streamed_in_any_pieces_equals_rendered_whole(source, sizes, width):
    streamed = Markdown()
    while streamed.source != source:
        for size in sizes:
            streamed.append(source[len(streamed.source) :][:size])
            streamed.lines(width, DARK)
    assert list(streamed.lines(width, DARK)) == list(Markdown(source).lines(width, DARK))


@pytest.mark.parametrize(
    ("opening", "line"),
    [
        ("", "A paragraph.\n\n"),
        ("```python\n", "x = 1\n"),
        ("", "1. An item\n"),
        ("", "- An item\n\n"),
        ("| a | b |\n|-|-|\n", "| 1 | 2 |\n"),
    ],
)
def test_a_frame_parses_only_the_open_tail(opening, line):
    document = Markdown(opening + line * 500)
    before = len(document.lines(40, DARK))
    parsed = []

    def count(frame, event, _):
        if event == "call" and frame.f_code is markdown_parser.parse_markdown.__code__:
            parsed.append(len(frame.f_locals["lines"]))

    sys.setprofile(count)
    try:
        document.append(line)
        after = len(document.lines(40, DARK))
    finally:
        sys.setprofile(None)
    assert after > before
    assert 0 < sum(parsed) < 10


def test_inline_styles_lose_their_markers_and_html_stays_text():
    [line] = Markdown("**a** *b* ~~c~~ `d` Vec<T> \\* &amp;").lines(40, DARK)
    looks = dict(line.spans)
    assert line.text == "a b c d Vec<T> * &"
    assert (looks["a"].bold, looks["b"].italic, looks["c"].strike) == (True, True, True)


def test_a_link_shows_its_target_once():
    assert shown("[docs](http://a.b/é) <http://c.d>") == ["docs (http://a.b/é) http://c.d"]


def test_lists_nest_count_and_hang():
    source = "1. one two three\n   - inner\n1. next\n\n- [x] done\n- [ ] open"
    expected = ["1. one two", "   three", "   ◦ inner", "2. next", "", "✓ done", "○ open"]
    assert shown(source, 12) == expected


def test_headings_quotes_and_rules_are_set_apart():
    assert shown("# Title\n> a b c\n***", 5) == ["Title", "", "▎ a b", "▎ c", "", "─────"]


def test_a_table_aligns_its_columns():
    assert shown("| Name | N |\n|-|-:|\n| 日本 | 100 |") == [
        "Name     N",
        "────   ───",
        "日本   100",
    ]


@pytest.mark.parametrize("width", range(8, 60, 3))
def test_a_table_fits_any_width_and_loses_nothing(width):
    rows = shown("| a | b | c |\n|-|-|-|\n| one two three four | 5 | six seven eight |", width)
    assert max(map(cell_len, rows)) <= width
    assert all(
        word in " ".join(rows) for word in ["one", "two", "three", "four", "5", "six", "eight"]
    )


def test_a_half_arrived_closing_fence_is_not_shown():
    assert shown("```\na\n``") == shown("```\na\n```")


def test_a_new_width_or_palette_renders_afresh():
    document = Markdown("one two\n\nthree")
    assert [len(document.lines(width, DARK)) for width in (20, 5)] == [3, 4]
    assert document.lines(20, LIGHT)[0].spans[0][1].color.name == LIGHT.text
