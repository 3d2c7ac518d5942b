import ctypes
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from neo_tui.config.paths import Project
from neo_tui.store.database import connect
from neo_tui.store.repositories import repository_id


def failing_statx(_folder, _path, _flags, _mask, result):
    result.raw = b"\xff" * len(result)  # After a failure, the buffer means nothing.
    return -1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses statx")
@pytest.mark.parametrize("libc", [{}, {"statx": failing_statx}], ids=["missing", "failing"])
def test_without_statx_a_repository_is_identified_by_its_path(repo, monkeypatch, libc):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(**libc))
    project = Project.at(repo.path)
    with closing(connect()) as db:
        assert repository_id(db, project) == repository_id(db, project)
        ((identity,),) = db.execute("SELECT identity FROM repositories")
    assert identity == str(project.root)
