import os
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from neo_tui.safety.actions import WriteAction
from neo_tui.tools.file_change import EditFileArguments, EditFileTool, OriginalFile, WriteFileTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.tool import ToolError


@pytest.fixture
def edit(use, workspace, seen):
    def edit(old, new, path="a.txt", **more):
        return use(EditFileTool(workspace, seen), path=path, old_string=old, new_string=new, **more)

    return edit


@pytest.fixture
def read(use, workspace, seen):
    return lambda: use(ReadFileTool(workspace, seen), path="a.txt")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nx\nc\nd", b"a\r\nx\nc\r\nd\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"caf\xe9\na\n", "\na", "\nb", b"caf\xe9\nb\n"),
        (b"a\nb", "b", r"\1", b"a\n\\1"),
    ],
    ids=["CRLF", "last line", "CRLF sent", "mixed", "BOM", "Latin-1", "no final newline"],
)
async def test_every_other_byte_stays(repo, edit, before, old, new, after):
    repo.write({"a.txt": before})
    await edit(old, new)
    assert (repo.path / "a.txt").read_bytes() == after


def texts(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=10).map("".join)


AROUND = texts("a", "é", " ", "\t", "\n", "\r\n", "\r", "\ufeff", "\udce9", "\u2028")
WITHIN = texts("a", "b", "é", "\t", "\\", "\n")


@given(st.lists(AROUND, min_size=2, max_size=4), WITHIN, WITHIN, st.sampled_from(["\n", "\r\n"]))
def test_only_the_named_text_changes(around, inside, new, line_end):
    old = f"<{inside}>"
    assume(not any(part.endswith("\r") for part in around))
    before = old.replace("\n", line_end).join(around)
    args = EditFileArguments("a.txt", old, f"[{new}]", replace_all=True)
    after = EditFileTool.new_text(args, OriginalFile(before, was_read=True))
    replacement = "\r?\n".join(map(re.escape, f"[{new}]".split("\n")))
    assert re.fullmatch(replacement.join(map(re.escape, around)), after)


@given(WITHIN, WITHIN, WITHIN, WITHIN, st.sampled_from(["\n", "\r\n"]))
def test_an_edit_is_a_plain_replacement_in_the_line_ends_of_the_file(head, old, tail, new, end):
    assume(old and old != new)
    text = f"{head}{old}{tail}\n"
    args = EditFileArguments("a.txt", old, new, replace_all=True)
    after = EditFileTool.new_text(args, OriginalFile(text.replace("\n", end), was_read=True))
    assert after == text.replace(old, new).replace("\n", end)


async def test_a_script_stays_executable_and_looks_newer(repo, edit):
    repo.write({"a.txt": "one\n"})
    path = repo.path / "a.txt"
    path.chmod(0o755)
    os.utime(path, (0, 0))
    await edit("one", "two")
    assert path.stat().st_mode & 0o777 == 0o755
    assert path.stat().st_mtime > 0


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("new", ["1", "one and more"])
async def test_a_link_stays_a_link(repo, edit, link, new):
    repo.write({"real.txt": "one\n"})
    link(repo.path / "real.txt", repo.path / "a.txt")
    await edit("one", new)
    assert repo.read("real.txt") == f"{new}\n"
    assert (repo.path / "a.txt").samefile(repo.path / "real.txt")


async def test_the_person_sees_the_diff_before_and_after(repo, workspace, seen, permit):
    repo.write({"a.txt": "a\r\n-- b\r\nc\r\n"})
    tool = EditFileTool(workspace, seen)
    args = tool.parse({"path": "a.txt", "old_string": "-- b", "new_string": "x\ny"})
    diff = "@@ -1,3 +1,4 @@\n a\n--- b\n+x\n+y\n c\n"
    assert await workspace.tool_action(tool, args) == WriteAction(repo.path / "a.txt", diff)
    assert "-- b" in repo.read("a.txt")
    output = await workspace.run_tool(tool, args, permit)
    assert (output.summary, output.diff) == ("+2 −1", diff)


async def test_a_change_during_the_question_is_kept(repo, workspace, seen, permit, read):
    repo.write({"a.txt": "one\nx\n"})
    await read()
    tool = EditFileTool(workspace, seen)
    args = tool.parse({"path": "a.txt", "old_string": "one", "new_string": "two"})
    await workspace.tool_action(tool, args)
    status = (repo.path / "a.txt").stat()
    repo.write({"a.txt": "one\ny\n"})
    os.utime(repo.path / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    await workspace.run_tool(tool, args, permit)
    assert repo.read("a.txt") == "two\ny\n"


async def test_a_unique_match_applies_to_a_changed_file_which_stays_unread(
    repo, use, workspace, seen, edit, read
):
    repo.write({"a.txt": "one\n"})
    await read()
    repo.write({"a.txt": "one\nmine\n"})
    assert (await edit("one", "two")).text.endswith("It has other changes since you read it.")
    with pytest.raises(ToolError, match="changed since you read it"):
        await use(WriteFileTool(workspace, seen), path="a.txt", content="two\n")
    assert repo.read("a.txt") == "two\nmine\n"


@pytest.mark.parametrize(
    ("now", "problem"),
    [("other\n", "which has changed since you read it"), ("one\none\n", "Read the file before")],
)
async def test_any_other_match_in_a_changed_file_is_refused(repo, edit, read, now, problem):
    repo.write({"a.txt": "one\n"})
    await read()
    repo.write({"a.txt": now})
    with pytest.raises(ToolError, match=problem):
        await edit("one", "two", replace_all=True)
    assert repo.read("a.txt") == now


async def test_a_new_time_or_an_earlier_edit_is_no_obstacle(repo, edit, read):
    repo.write({"a.txt": "one\n"})
    await read()
    os.utime(repo.path / "a.txt", (0, 0))
    await edit("one", "two")
    await edit("two", "three")
    assert repo.read("a.txt") == "three\n"


async def test_replacing_all_needs_a_read(repo, edit, read):
    repo.write({"a.txt": "x\nx\n"})
    with pytest.raises(ToolError, match="Read the file before"):
        await edit("x", "y", replace_all=True)
    await read()
    await edit("x", "y", replace_all=True)
    assert repo.read("a.txt") == "y\ny\n"


@pytest.mark.parametrize(
    ("content", "old", "message"),
    [
        ("if a:\n\tgo()\n", "if a:\n    go()", "Line 2 differs in tabs against spaces"),
        ("x\na \nb\n", "a\nb", "Line 2 differs in trailing whitespace"),
        ("x\na\n  b\nc\n", "\na\n    b\nc", "Line 3 differs in indentation"),
        ("a\u00a0b\n", "a b", r"Line 1 differs in whitespace: the file has 'a\xa0b'"),
        ("a\nb", "b\n", "line 2 differs only in the whitespace or line ends"),
        (b"caf\xe9\n", "caf\ufffd", "not UTF-8"),
        ("a\n", "1\ta", "Leave out the line numbers"),
        ("a\n", "z", "copy the text exactly"),
        ("x\ny\nx\n", "x", "at lines 1, 3."),
        ("}\n}\n}\n", "}\n}", "at lines 1, 2."),
        ("x\n" * 50, "x", "9, 10 and more"),
        ("a\n", "", "old_string is empty"),
        ("new\n", "new", "are the same"),
        (b"a\0", "a", "is binary"),
    ],
)
async def test_a_refusal_names_its_cause_and_changes_nothing(repo, edit, content, old, message):
    repo.write({"a.txt": content})
    before = (repo.path / "a.txt").read_bytes()
    with pytest.raises(ToolError, match=re.escape(message)):
        await edit(old, "new")
    assert (repo.path / "a.txt").read_bytes() == before


async def test_a_missing_file_points_to_write_file(edit):
    with pytest.raises(ToolError, match="use write_file"):
        await edit("a", "b")


async def test_a_file_too_large_to_hold_is_refused(repo, edit):
    repo.write({"a.txt": "one\n" + "x" * 10_000_000})
    with pytest.raises(ToolError, match="over 10 MB"):
        await edit("one", "two")
