"""Change one of the user's settings, and leave the rest of the file as they wrote it."""

import fcntl
import os
import re
from difflib import SequenceMatcher
from io import StringIO
from pathlib import Path
from textwrap import indent
from typing import Any, TypeGuard

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent
from yaml import CollectionNode, MappingNode, Node, SafeLoader, compose

from neo_tui.config.errors import UsageError
from neo_tui.config.layers import user_config_file
from neo_tui.config.paths import abbreviate, write_private
from neo_tui.config.settings import Keys, Settings
from neo_tui.config.yaml_reader import parse_document, read_document

_BOM = "\ufeff"


def change_setting(keys: Keys, value: Any) -> None:
    """Set one value, or with `None` remove it. Nothing is written unless the result is valid."""
    path = user_config_file()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Of two changes at once, the first would be lost.
        write_private(path, _new_content(path, keys, value))
    finally:
        os.close(folder)


def _new_content(path: Path, keys: Keys, value: Any) -> bytes:
    if path.exists():
        read_document(path, Settings)
    refusal = UsageError(f"neo cannot rewrite {abbreviate(path)}. Edit it by hand.")
    try:
        before = path.read_bytes().decode() if path.exists() else ""
        text = before.removeprefix(_BOM)
        after, load = _splice_entry(text, keys, value), YAML(typ="safe").load
        if (load(after) or {}) != load(_apply_change(text.replace("\r\n", "\n"), keys, value)):
            raise refusal
    except (YAMLError, UnicodeDecodeError):
        raise refusal from None
    content = (_BOM + after if before.startswith(_BOM) else after).encode()
    parse_document(content, f"Nothing was changed. {abbreviate(path)}", Settings)
    return content


def _splice_entry(text: str, keys: Keys, value: Any) -> str:
    """Rewrite only the entry that changes, since ruamel reformats all that it writes."""
    lines = text.splitlines(keepends=True)
    start, stop, column, keys = _locate_entry(text, keys, removing=value is None)
    old = "".join(re.sub(f"^ {{0,{column}}}", "", line) for line in lines[start:stop])
    new = _apply_change(old.replace("\r\n", "\n"), keys, value)
    new = re.sub(r"(?m)^\{\}\n", "", new)  # The entry was removed.
    head = "".join(lines[:start])
    new = indent(new, " " * column)
    if head and not head.endswith(("\n", "\r")):
        new = "\n" + new
    nearest = "".join(lines[: start + 1]).rpartition("\n")[0]
    new = new.replace("\n", "\r\n") if nearest.endswith("\r") else new
    return head + new + "".join(lines[stop:])


def _locate_entry(text: str, keys: Keys, removing: bool) -> tuple[int, int, int, Keys]:
    """Return the first line, the end and the column of the smallest entry that must change, and
    the keys from that entry down. A new entry starts and ends at the same line."""
    table, end = compose(text, SafeLoader), len(text.splitlines())
    if not _is_block(table):
        return (0 if isinstance(table, MappingNode) else end), end, 0, keys
    is_root = True
    while True:
        found = [(key, child) for key, child in table.value if key.value == keys[0]]
        if not found:  # At a section's end, it would land below the next section's comment.
            mark = table.value[0][0].start_mark
            line = end if is_root else mark.line
            return line, line, mark.column, keys
        key, child = found[0]
        if len(keys) == 1 or not _is_block(child) or (removing and len(child.value) == 1):
            first = key.start_mark
            return first.line, max(first.line + 1, _end_line(child)), first.column, keys
        table, keys, is_root = child, keys[1:], False


def _is_block(node: Node | None) -> TypeGuard[MappingNode]:
    return isinstance(node, MappingNode) and not node.flow_style


def _end_line(node: Node) -> int:
    """Return the line after a value, leaving out the comments that follow it."""
    while isinstance(node, CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
    return int(node.end_mark.line + (node.end_mark.column > 0))


def _apply_change(text: str, keys: Keys, value: Any) -> str:
    yaml, output = YAML(), StringIO()
    yaml.preserve_quotes, yaml.width = True, 10_000
    _, step, offset = load_yaml_guess_indent(text)
    yaml.indent(sequence=max(step or 2, (offset or 0) + 2), offset=offset or 0)
    table = root = yaml.load(text) or CommentedMap()
    for key in keys[:-1]:
        if not (isinstance(table.get(key), dict) and table[key]):
            table[key] = CommentedMap()
        table = table[key]
    if value is None:
        table.pop(keys[-1], None)
    elif table is root or keys[-1] in table:
        table[keys[-1]] = value
    else:  # At the end, it would land below the comment that introduces the next section.
        table.insert(0, keys[-1], value)
    yaml.dump(root, output)
    return _restore_comments(text, output.getvalue())


def _restore_comments(before: str, after: str) -> str:
    """Put back the comments that ruamel drops together with the value above them."""
    old, new = before.splitlines(), after.splitlines()
    lines: list[str] = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [line for line in old[start:end] if line.lstrip()[:1] == "#" and line not in new]
        lines += new[new_start:new_end]
    return "".join(f"{line}\n" for line in lines)
