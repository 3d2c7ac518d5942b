import os
import resource

import pytest

from neo_tui.tools import file_io
from neo_tui.tools.tool import ToolError

ROOM = 5_000_000


@pytest.mark.parametrize("names", [[], ["a"], ["a", "b"]], ids=["new", "plain", "hard-linked"])
def test_a_write_that_runs_out_of_room_leaves_all_as_it_was(tmp_path, names):
    if names:
        (tmp_path / "a").write_text("precious")
    if "b" in names:
        os.link(tmp_path / "a", tmp_path / "b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, limits[1]))
    try:
        with pytest.raises(ToolError, match="Cannot write"):
            file_io.write(tmp_path / "a", b"x" * (ROOM + 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    left = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert left == dict.fromkeys(names, "precious")
