import pytest

from neo_tui.tui.render.diff import render_diff
from neo_tui.tui.render.palette import DARK


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ("-if exp > now:\n+if exp >= now:", [[], ["="]]),
        ("-call(a, old)\r\n+call(a, new one)\r", [["old"], ["new one"]]),
        ("-f(a, b)\n+f(\n+  a, c)", [["b"], [], ["  ", "c"]]),
        ("-nothing alike\n+quite different", [[], []]),
        (" kept\n+only added", [[], []]),
    ],
)
def test_only_the_words_that_changed_are_marked(changes, words):
    def marked(line):
        runs = "".join(text if look.bold else "|" for text, look in line.spans)
        return [run for run in runs.split("|") if run]

    assert [*map(marked, render_diff(f"@@ -1 +1 @@\n{changes}\n", "a", 80, DARK))] == words
