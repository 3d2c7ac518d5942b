import subprocess
import sys

import pytest
from rich.cells import cell_len

from neo_tui.tui.render import code
from neo_tui.tui.render.code import render_code
from neo_tui.tui.render.diff import render_diff
from neo_tui.tui.render.palette import DARK


def colour_of(word, line):
    return next(look.color.name for text, look in line.spans if word in text)


@pytest.mark.parametrize(
    "name", ["python", "Python", "py", "src/a.py", "a.h", "a.rs", "a.ts", "a.go", "php", "a.tsx"]
)
def test_a_language_is_known_by_its_name_or_a_file(name):
    assert colour_of("return", render_code("return x", name, 40, DARK)[0]) == DARK.keyword


@pytest.mark.parametrize("name", ["", "no-such-language", "notes.txt", "../.."])
def test_an_unknown_language_is_plain(name):
    assert colour_of("return", render_code("return x", name, 40, DARK)[0]) == DARK.text


@pytest.mark.parametrize("language", ["python", "console", "robotframework", "make", "json"])
def test_code_survives_colouring_and_wrapping(language):
    source = "\n$ if a:\n\tb = '日本' + " + "long " * 200 + "\n\nend"
    lines = render_code("\ufeff" + source.replace("\n", "\r\n") + "\r\n", language, 30, DARK)
    assert "".join(line.joint + line.text for line in lines) == "\n" + source
    assert all(cell_len(line.shown) <= 30 for line in lines)


def test_a_long_string_keeps_its_colour_to_the_end():
    lines = render_code('"""\n' + "if so\n\n" * 50 + '"""\nreturn', "python", 40, DARK)
    assert colour_of("if", lines[99]) == DARK.string
    assert colour_of("return", lines[-1]) == DARK.keyword


def test_only_the_part_that_is_looked_at_is_coloured():
    coloured = []

    def count(frame, event, _):
        if event == "call" and frame.f_code is code.highlight.__code__:
            coloured.extend(frame.f_locals["lines"])

    sys.setprofile(count)
    try:
        lines = render_code("x = 1\n" * 5_000, "python", 40, DARK)
        middle = lines[2_500:2_540]
    finally:
        sys.setprofile(None)
    assert (len(lines), len(middle)) == (5_000, 40)
    assert 40 <= len(coloured) <= 120


def test_the_parser_and_the_lexers_load_on_first_use():
    script = (
        "import sys, neo_tui.tui.render.diff, neo_tui.tui.render.markdown as markdown\n"
        "loaded = lambda: print('markdown_it' in sys.modules, 'pygments.lexers' in sys.modules)\n"
        "loaded(); markdown.warm_up(); loaded()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "False False\nTrue True\n"


def test_a_real_diff_is_numbered_tinted_and_coloured(repo):
    filler = "pass\n" * 8
    repo.commit("Old", {"a.py": f"-- old\n{filler}return 1"})
    repo.commit("New", {"a.py": f"++ new\n{filler}return 2"})
    lines = render_diff(repo.git("diff", "-U1", "HEAD~"), "a.py", 40, DARK)
    assert [line.shown.rstrip() for line in lines] == [
        "  1 - -- old",
        "  1 + ++ new",
        "  2   pass",
        "  ⋮",
        "  9   pass",
        " 10 - return 1",
        " 10 + return 2",
    ]
    assert [line.fill for line in lines[:3]] == [DARK.removed, DARK.added, DARK.surface]
    assert colour_of("return", lines[-1]) == DARK.keyword


def test_a_long_changed_line_wraps_behind_the_gutter():
    lines = render_diff("@@ -0,0 +1 @@\n+one two three\n", "a", 13, DARK)
    assert [line.shown for line in lines] == [" 1 + one two", "     three"]


def test_a_diff_without_hunks_is_shown_as_it_is():
    assert render_diff("Binary files differ\n", "a", 40, DARK)[0].text == "Binary files differ"
    assert not render_diff("", "a", 40, DARK)
