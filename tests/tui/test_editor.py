from pathlib import Path

import pytest

from neo_tui.tui.editor import format_editor_arguments


@pytest.mark.parametrize(
    ("editor", "arguments"),
    [
        ("vi", "+7 '/a b.py'"),
        ("/usr/bin/nvim -p", "+7 '/a b.py'"),
        ("emacsclient -nw", "+7 '/a b.py'"),
        ("code-insiders --wait", "-g '/a b.py':7"),
        ("'/Applications/Visual Studio Code.app/bin/code' -w", "-g '/a b.py':7"),
        ("hx", "'/a b.py':7"),
        ("/home/code/bin/mystery", "'/a b.py'"),
    ],
)
def test_each_editor_is_told_the_line_in_its_own_way(editor, arguments):
    assert format_editor_arguments(editor, Path("/a b.py"), 7) == arguments
