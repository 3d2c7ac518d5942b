"""Change one of the user's settings, and leave the rest of the file as they wrote it."""

from difflib import SequenceMatcher
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from neo_tui.config.documents import Keys, parse_document, read_document
from neo_tui.config.errors import UsageError
from neo_tui.config.layers import user_file
from neo_tui.config.paths import abbreviate, write_private
from neo_tui.config.settings import Settings


def change_setting(keys: Keys, value: Any) -> None:
    """`None` removes it. Nothing is written unless the result is valid."""
    path, before = user_file(), ""
    if path.exists():
        read_document(path, Settings)
    try:
        before = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        after = _changed(before.replace("\r\n", "\n"), keys, value)
    except (YAMLError, UnicodeDecodeError):
        raise UsageError(f"neo cannot rewrite {abbreviate(path)}. Edit it by hand.") from None
    content = after.replace("\n", "\r\n" if "\r\n" in before else "\n").encode()
    parse_document(content, f"Nothing was changed. {abbreviate(path)}", Settings)
    write_private(path, content)


def _changed(text: str, keys: Keys, value: Any) -> str:
    yaml, output = YAML(), StringIO()
    yaml.preserve_quotes, yaml.width = True, 10_000
    _, indent, offset = load_yaml_guess_indent(text)
    yaml.indent(sequence=max(indent or 2, (offset or 0) + 2), offset=offset or 0)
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
    return _with_comments_of(text, output.getvalue())


def _with_comments_of(before: str, after: str) -> str:
    """ruamel ties a comment to the value above it, and drops the two together."""
    old, new = before.splitlines(), after.splitlines()
    lines: list[str] = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [line for line in old[start:end] if line.lstrip()[:1] == "#" and line not in new]
        lines += new[new_start:new_end]
    return "".join(f"{line}\n" for line in lines)
