import base64
import os
import struct
import zlib

import pytest

from neo_tui.safety.actions import ReadAction
from neo_tui.tools.read_file import PAGE_CHARACTERS, ReadFileTool
from neo_tui.tools.tool import ToolError


@pytest.fixture
def read(use, workspace, seen):
    return lambda path, **more: use(ReadFileTool(workspace, seen), path=path, **more)


def png(width, height, padding=0):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + chunk(b"paDd", bytes(padding))
        + chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("saved", ["café\ntwo\n", "\ufeffcafé\r\ntwo\r\n", "café\ntwo"])
async def test_a_file_reads_the_same_however_it_was_saved(repo, read, saved):
    repo.write({"a.txt": saved})
    output = await read("a.txt")
    assert (output.text, output.summary) == ("1\tcafé\n2\ttwo", "2 lines")


async def test_a_page_says_where_to_continue(repo, read):
    repo.write({"a.txt": "a\nb\x0cb\nc\nd\n"})
    output = await read("a.txt", offset=2, limit=2)
    assert output.text == "2\tb\x0cb\n3\tc\n[Continue at offset 4. The file has 4 lines.]"
    assert output.summary == "lines 2–3"


async def test_an_offset_past_the_end_gives_the_length(read):
    with pytest.raises(ToolError, match="no line 5: the file has 1 line"):
        await read("README.md", offset=5)


async def test_an_empty_file_is_said_to_be_empty(repo, read):
    repo.write({"a.txt": ""})
    assert (await read("a.txt")).text == "[The file is empty.]"


async def test_long_lines_and_long_pages_are_cut(repo, read):
    repo.write({"a.txt": ("x" * 5_000 + "\n") * 100})
    text = (await read("a.txt")).text
    assert len(text) < PAGE_CHARACTERS * 1.1
    assert "[line cut]" in text
    assert "Continue at offset 31." in text


async def test_a_2_gb_file_gives_a_page(repo, read):
    repo.write({"huge.log": "line\n" * 3_000})
    os.truncate(repo.path / "huge.log", 2_000_000_000)
    output = await read("huge.log")
    assert output.summary == "lines 1–2000"
    assert "in its first 10 MB; use bash for the rest" in output.text


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("pipe", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        (".", "is a folder"),
        ("program", "is binary"),
        ("absent", "does not exist"),
        ("a\0b", "no path can"),
    ],
)
async def test_what_is_not_text_is_refused(repo, read, path, message):
    os.mkfifo(repo.path / "pipe")
    repo.write({"program": b"\x7fELF\0\0"})
    with pytest.raises(ToolError, match=message):
        await read(path)


async def test_the_gate_is_shown_where_a_link_leads(repo, workspace, seen, home):
    (repo.path / "link").symlink_to(home / "notes")
    tool = ReadFileTool(workspace, seen)
    assert await workspace.tool_action(tool, tool.parse({"path": "link"})) == ReadAction(
        home.resolve() / "notes"
    )


async def test_an_image_is_sent_as_what_it_is_whatever_its_name(repo, read):
    repo.write({"shot.JPG": png(3, 2)})
    output = await read("shot.JPG")
    (block,) = output.images
    assert output.summary == "3×2 image"
    assert block["source"]["media_type"] == "image/png"
    assert base64.b64decode(block["source"]["data"]) == png(3, 2)


ENCODED = {
    "gif": "R0lGODdhAwACAIAAAAAAAAAAACwAAAAAAwACAAAIBgABCBwYEAA7",
    "jpeg": "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4n"
    "ICIsIxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/wAALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAACP/EABQQAQAA"
    "AAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AP7//2Q==",
    "lossy.webp": "UklGRiQAAABXRUJQVlA4IBgAAAAwAQCdASoDAAIAAUAmJaQAA3AA/v02aAA=",
    "lossless.webp": "UklGRhoAAABXRUJQVlA4TA4AAAAvAkAAAAcQEf0PRET/Aw==",
    "alpha.webp": "UklGRkYAAABXRUJQVlA4WAoAAAAQAAAAAgAAAQAAQUxQSAcAAAAAAAAAAAAAAFZQOCAYAAAAMAEAnQEq"
    "AwACAAFAJiWkAANwAP79NmgA",
}


@pytest.mark.parametrize("kind", ENCODED)
async def test_each_format_is_measured_and_must_be_whole(repo, read, kind):
    content = base64.b64decode(ENCODED[kind])
    repo.write({f"whole.{kind}": content, f"cut.{kind}": content[:-3]})
    assert (await read(f"whole.{kind}")).summary == "3×2 image"
    with pytest.raises(ToolError, match="not a whole"):
        await read(f"cut.{kind}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (png(1, 1, padding=6_000_000), "over the 3.75 MB limit"),
        (png(8_001, 1), "8001×1; a side can be 8000 pixels"),
        (png(9, 9)[:40], "not a whole PNG"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a whole PNG"),
        (b"\xff\xd8\xff", "not a whole PNG"),
        (b"", "not a whole PNG"),
    ],
    ids=["6 MB", "too wide", "cut short", "a pointer", "only a signature", "empty"],
)
async def test_an_image_that_the_api_would_refuse_is_not_sent(repo, read, content, message):
    repo.write({"shot.png": content})
    with pytest.raises(ToolError, match=message):
        await read("shot.png")
