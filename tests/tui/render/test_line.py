import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from neo_tui.config.format import printable
from neo_tui.tui.render.line import clip, count_wrapped_rows, indent, wrap
from neo_tui.tui.render.palette import style

PLAIN, BOLD = style(), style(bold=True)
PIECES = ["a", "word", " ", "  ", "\t", "\n", "日本", "e\u0301", "👩‍👩‍👧", "❤️", "x" * 30]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def shown(lines):
    return [line.shown for line in lines]


def test_words_wrap_behind_their_margins():
    lines = wrap([("one two three\nfour", PLAIN)], 10, [("> ", PLAIN)], [("  ", PLAIN)])
    assert shown(lines) == ["> one two", "  three", "  four"]


def test_a_word_in_two_styles_wraps_whole_and_keeps_both():
    lines = wrap([("aaa bb", PLAIN), ("cc", BOLD)], 6)
    assert lines[1].spans == (("bb", PLAIN), ("cc", BOLD))


def test_a_word_longer_than_a_row_starts_where_it_stands():
    assert shown(wrap([("a 日本語日本語", PLAIN)], 8)) == ["a 日本語", "日本語"]


@given(st.lists(texts, max_size=3), st.integers(4, 30))
def test_wrapped_rows_fit_and_join_back_into_their_source(parts, width):
    lines = wrap([(part, PLAIN) for part in parts], width)
    source = "".join(parts)
    assert all(cell_len(line.shown) <= width for line in lines)
    assert "".join(line.joint + line.text for line in lines) == "\n" + source
    assert count_wrapped_rows(source.split("\n"), width) == len(lines)


@given(texts, st.integers(-2, 3))
def test_no_width_is_too_narrow_to_keep_the_text(text, width):
    lines = wrap([(text, PLAIN)], width)
    assert "".join(line.joint + line.text for line in lines) == "\n" + text
    assert count_wrapped_rows(text.split("\n"), width) == len(lines)


@pytest.mark.parametrize(
    ("outside", "expected"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b[K", "red"),
        ("\x1b[2J", "␛[2J"),
        ("echo \x1b]0;; rm a\x07", "echo ␛]0;; rm a␇"),
        ("\x1b[;mv a b", "␛[;mv a b"),
        ("\ufeffa\r\nb\rc\0", "a\nb␍c␀"),
        ("\x9b\u202e\udc80", "\ufffd" * 3),
        ("x[/dim]\té", "x[/dim]\té"),
    ],
)
def test_control_characters_are_spelt_out_and_only_colours_vanish(outside, expected):
    assert printable(outside) == expected


def test_no_escape_gets_through_text_or_margins():
    hostile = [("\x1b]0;title\x07", PLAIN)]
    lines = [*indent(wrap(hostile, 80, hostile), hostile), clip(hostile, 80, hostile)]
    assert not any("\x1b" in line.shown for line in lines)


def test_clip_shortens_the_left_and_keeps_the_right():
    assert clip([("pytest -q\ntests", PLAIN)], 15, [("3s", BOLD)]).shown == "pytest -q t… 3s"
    assert clip([("ls", PLAIN)], 8, [("3s", BOLD)]).shown == "ls    3s"


@given(texts, texts, st.integers(0, 30))
def test_a_clipped_row_always_fits(left, right, width):
    assert cell_len(clip([(left, PLAIN)], width, [(right, PLAIN)]).shown) <= width


def test_a_fill_lies_under_the_inner_margin_but_not_the_outer():
    [line] = indent(wrap([("a", BOLD)], 9, [("|", PLAIN)], fill="#112233"), [(" ", PLAIN)])
    assert [look.bgcolor and look.bgcolor.name for _, look in line.margin + line.spans] == [
        None,
        "#112233",
        "#112233",
    ]
