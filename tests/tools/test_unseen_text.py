"""A write keeps every byte that the model could not see, or is refused."""

import pytest

from neo_tui.tools.file_change import EditFileTool, WriteFileTool
from neo_tui.tools.read_file import ReadFileTool
from neo_tui.tools.tool import ToolError

LONG = "".join(f"line {number}\n" for number in range(1, 3_001))
CP1252 = "café = 1\nprice = 2\n".encode("cp1252")


@pytest.fixture
def read(use, workspace, seen):
    return lambda **more: use(ReadFileTool(workspace, seen), path="a.txt", **more)


@pytest.fixture
def write(use, workspace, seen):
    return lambda content, path="a.txt": use(
        WriteFileTool(workspace, seen), path=path, content=content
    )


@pytest.fixture
def edit(use, workspace, seen):
    tool = EditFileTool(workspace, seen)
    return lambda old, new: use(tool, path="a.txt", old_string=old, new_string=new)


@pytest.mark.parametrize(
    ("pages", "line"),
    [
        ([{"limit": 5}], 6),
        ([{}], 2_001),
        ([{"offset": 2_001}], 1),
        ([{"limit": 1_500}, {"offset": 1_502}], 1_501),
    ],
)
async def test_a_file_that_was_read_in_part_is_not_replaced(repo, read, write, pages, line):
    repo.write({"a.txt": LONG})
    for page in pages:
        await read(**page)
    with pytest.raises(ToolError, match=f"from line {line} of 3000. Use edit_file, or read on"):
        await write("short\n")
    assert repo.read("a.txt") == LONG


async def test_pages_add_up_in_any_order_and_outlast_an_edit(repo, read, write, edit):
    repo.write({"a.txt": LONG})
    await read(offset=1_900)
    await read()
    await edit("line 3000", "last\nline")
    await write("short\n")
    assert repo.read("a.txt") == "short\n"


async def test_an_edit_does_not_make_a_partial_read_whole(repo, read, write, edit):
    repo.write({"a.txt": LONG})
    await read(limit=5)
    await edit("line 1\n", "first\n")
    with pytest.raises(ToolError, match="do not have in view"):
        await write("short\n")


async def test_pages_of_two_versions_do_not_add_up(repo, read, write):
    repo.write({"a.txt": "a\nb\n"})
    await read(limit=1)
    repo.write({"a.txt": "mine\nb\n"})
    await read(offset=2)
    with pytest.raises(ToolError, match="from line 1 of 2"):
        await write("a\nc\n")


async def test_a_line_that_was_cut_is_only_edited(repo, read, write, edit):
    repo.write({"a.txt": f"a\nb{'x' * 2_000}\n"})
    await read()
    with pytest.raises(ToolError, match=r"Line 2 of a\.txt is too long"):
        await write("a\n")
    await edit("b", "c")
    assert repo.read("a.txt") == f"a\nc{'x' * 2_000}\n"


@pytest.mark.parametrize("content", [CP1252, "é\n".encode() + CP1252], ids=["cp1252", "mixed"])
async def test_a_file_that_is_not_utf8_takes_only_ascii_edits(repo, read, write, edit, content):
    repo.write({"a.txt": content})
    assert "not UTF-8" in (await read()).text
    for text in ("caf\ufffd = 1\n", "café = 1\n", "cafe = 1\n"):
        with pytest.raises(ToolError, match="not UTF-8, so replacing it would lose"):
            await write(text)
    for text in ("2 €", "é", "\ufffd"):
        with pytest.raises(ToolError, match="would mix two encodings"):
            await edit("2", text)
    await edit("2", "3")
    assert (repo.path / "a.txt").read_bytes() == content.replace(b"2", b"3")


async def test_an_edit_does_not_split_a_two_byte_character(repo, edit):
    repo.write({"a.txt": (content := "表\n".encode("shift_jis"))})
    with pytest.raises(ToolError, match="could split a character"):
        await edit("\\", "/")
    assert (repo.path / "a.txt").read_bytes() == content


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
async def test_wide_text_is_left_to_bash(repo, write, edit, encoding):
    repo.write({"a.txt": "a\n".encode(encoding)})
    for change in (lambda: write("b\n"), lambda: edit("a", "b")):
        with pytest.raises(ToolError, match="Use bash"):
            await change()
    assert (repo.path / "a.txt").read_bytes() == "a\n".encode(encoding)


async def test_a_replacement_character_goes_only_where_there_is_one(repo, write, edit):
    with pytest.raises(ToolError, match="Copy such text with bash"):
        await write("caf\ufffd\n", "copy.txt")
    repo.write({"a.txt": "\ufffd\n"})
    await edit("\ufffd", "\ufffd\ufffd")
    assert repo.read("a.txt") == "\ufffd\ufffd\n"


async def test_unchanged_lines_keep_their_own_endings(repo, read, write):
    repo.write({"a.txt": b"a\r\nb\nc\nd\r\ne\n"})
    await read()
    assert (await write("a\nb\nnew\nd\ne\n")).summary == "+1 −1"
    assert (repo.path / "a.txt").read_bytes() == b"a\r\nb\nnew\nd\r\ne\n"


async def test_lines_that_end_in_a_lone_cr_still_do(repo, read, write):
    repo.write({"a.txt": b"a\rb\r"})
    await read()
    await write("a\nc\n")
    assert (repo.path / "a.txt").read_bytes() == b"a\rc\r"
