import pytest
from hypothesis import given
from hypothesis import strategies as st

from neo_tui.repo.anchors import find_line, make_anchor

CODE = [
    "def a():",
    "    check()",
    "    return None",
    "",
    "def b():",
    "    check()",
    "    return None",
]


def test_a_line_is_found_after_it_moves_and_is_indented():
    moved = ["class C:", *(f"    {line}" for line in CODE)]
    assert [find_line(moved, make_anchor(CODE, n)) for n in (1, 3, 7)] == [2, 4, 8]


def test_identical_lines_are_told_apart_when_they_change_places():
    assert find_line([*CODE[4:], "", *CODE[:3]], make_anchor(CODE, 7)) == 3


def test_an_edited_line_is_stale_and_a_copy_does_not_match_in_its_place():
    assert find_line([*CODE[:6], "    return 1"], make_anchor(CODE, 7)) is None


def test_a_unique_line_is_found_among_new_neighbours():
    assert find_line(["x", "y", "def b():", "z"], make_anchor(CODE, 5)) == 3


def test_an_anchor_is_short_and_holds_no_source():
    anchor = make_anchor(["token = 'swordfish'" * 50], 1)
    assert len(anchor) < 64
    assert set(anchor) <= set("0123456789abcdef.")


@pytest.mark.parametrize("anchor", ["", "nonsense", "1.2", make_anchor(CODE, 99)])
def test_a_broken_anchor_finds_nothing(anchor):
    assert find_line(CODE, anchor) is None


@given(st.lists(st.sampled_from(["a", "b", "}"]), min_size=2, max_size=30), st.data())
def test_lines_added_above_shift_every_line_however_alike_they_are(lines, data):
    number = data.draw(st.integers(1, len(lines)))
    assert find_line(["new", "", *lines], make_anchor(lines, number)) == number + 2
