import os
import time

from neo_tui.safety.sandbox import survey
from neo_tui.safety.sandbox.survey import Survey


def test_only_a_folder_that_has_changed_is_listed_again(repo, monkeypatch):
    repo.write({f"{number}/a.py": "" for number in range(20)})
    monkeypatch.setattr(survey, "SETTLED_NANOSECONDS", 0)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    taken = Survey(repo.path)
    assert taken.take().secrets == ()
    folder = repo.path / "7"
    before = folder.stat().st_ctime_ns
    while folder.stat().st_ctime_ns == before:  # until the disk's clock has ticked
        time.sleep(0.001)
        folder.touch()
    repo.write({"7/.env": ""})
    listed.clear()
    assert taken.take().secrets == (folder / ".env",)
    assert listed == [str(folder)]


def test_past_the_limit_the_deepest_folders_are_left_out(repo, monkeypatch):
    repo.write({".env": "", "a/.env": "", "a/b/.env": ""})
    monkeypatch.setattr(survey, "MAX_FOLDERS", 2)
    assert Survey(repo.path).take().secrets == (repo.path / ".env", repo.path / "a/.env")
