import json
import os
import sys

import pytest

from neo_tui.config.paths import Project
from neo_tui.safety.actions import Grant
from neo_tui.tools.changes import PAGE_BYTES, ChangesTool
from neo_tui.tools.tool import Permit, ToolError
from neo_tui.tools.workspace import Workspace


@pytest.fixture
def feature(repo):
    repo.git("switch", "-qc", "feature")
    return repo


async def call(folder, **arguments):
    tool = ChangesTool(Workspace(place := Project.at(folder)), place, print)
    return await tool.run(tool.parse(arguments), Permit("call", Grant()))


async def test_it_gives_the_base_the_commits_the_files_and_the_diff(feature):
    commit = feature.commit("Rename the shop", {"README.md": "# Shed\n"})
    feature.write({"src/new.py": "pass\n"})
    output = await call(feature.path / "src")
    assert output.summary == "2 files against main"
    assert output.text.startswith(
        "Branch: feature\n"
        "Base: main (the default branch)\n"
        f"Fork point: {feature.git('rev-parse', 'main')[:12]}\n\n"
        f"1 commit\n{commit[:12]} Rename the shop\n\n"
        "2 changed files\nM README.md +1 -1\nA src/new.py +1 -0 (untracked)\n\n"
        f"{feature.git('diff', 'main')}\n"
    )
    assert output.text.endswith("\n+pass")


async def test_a_path_narrows_it(feature):
    feature.write({"src/a": "a\n", "src2/b": "b\n"})
    for path in ("src", "./src/", "src/a", str(feature.path / "src")):
        output = await call(feature.path, path=path)
        assert output.summary == "1 file against main, under " + (
            "src/a" if path == "src/a" else "src"
        )
        assert output.text.endswith("\n+a")


async def test_generated_files_are_listed_and_given_only_by_path(feature):
    table = "".join(f"row {number}\n" for number in range(50_000))
    feature.commit("Add", {"a_table.py": table, "uv.lock": "pinned\n", "z.py": "mine\n"})
    output = await call(feature.path)
    assert output.summary == "3 files against main"
    assert "A a_table.py +50000 -0 (diff held back: large, ask for it by `path`)" in output.text
    assert "+mine" in output.text
    assert "+pinned" not in output.text
    assert "+pinned" in (await call(feature.path, path="uv.lock")).text
    assert "+row 0\n" in (await call(feature.path, path="a_table.py")).text


async def test_pages_are_bounded_and_hold_every_line_once(feature):
    lengths = {"a": 2_500, "b": 900, "c": 900, "d": 1}
    lines = {name: [f"{name} 行 {n} 行行行" for n in range(size)] for name, size in lengths.items()}
    feature.write({name: "\n".join(text) + "\n" for name, text in lines.items()})
    pages = [(await call(feature.path)).text]
    while f"page={len(pages) + 1}." in pages[-1]:
        pages.append((await call(feature.path, page=len(pages) + 1)).text)

    assert len(pages) > 2
    assert all(len(page.encode()) < PAGE_BYTES + 100 for page in pages)
    assert pages[-1].startswith("[continued] diff --git a/a b/a\n")
    added = [line[1:] for page in pages for line in page.split("\n") if "行" in line]
    assert added == [line for name in "bcda" for line in lines[name]]
    with pytest.raises(ToolError, match=f"the last is page {len(pages)}"):
        await call(feature.path, page=len(pages) + 1)


async def test_one_endless_line_is_cut(feature):
    feature.write({"bundle.js": "x" * 1_000_000})
    text = (await call(feature.path, path="bundle.js")).text
    assert "more bytes]" in text
    assert len(text) < PAGE_BYTES


@pytest.mark.parametrize("path", [None, ".env", "settings"])
async def test_secret_files_are_listed_without_their_lines(repo, path):
    repo.commit("Add", {"old.pem": "hunter2\n" * 9})
    repo.git("mv", "old.pem", "settings")
    repo.write({".env": "KEY=hunter2\n", "settings": "hunter2\n" * 10})
    text = (await call(repo.path, path=path)).text
    assert "diff held back: it may hold secrets" in text
    assert "hunter2" not in text


@pytest.mark.skipif(sys.platform != "linux", reason="macOS refuses a name that is not UTF-8")
async def test_an_odd_name_is_quoted_and_can_be_asked_for_as_shown(feature):
    feature.write({os.fsdecode(b"caf\xe9\n"): b"caf\xe9\n", "other": "other\n"})
    shown = r'"caf\351\n"'
    assert f"A {shown} +1 -0".encode() in (await call(feature.path)).text.encode()
    assert (await call(feature.path, path=shown)).text.endswith("+caf\ufffd")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"base": "mian"}, "Did you mean main"),
        ({"path": "../other"}, "outside the repository"),
        ({"page": 0}, "Wrong arguments"),
    ],
)
async def test_a_wrong_argument_is_explained(feature, arguments, message):
    with pytest.raises(ToolError, match=message):
        await call(feature.path, **arguments)


async def test_a_folder_without_git_is_explained(tmp_path):
    with pytest.raises(ToolError, match="not in a git repository"):
        await call(tmp_path)


def test_its_description_is_small(tmp_path):
    assert (
        len(json.dumps(ChangesTool(Workspace(place := Project.at(tmp_path)), place, print).spec()))
        < 600
    )
