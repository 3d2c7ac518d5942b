"""Read the configuration files that a tool call names, wherever they are.

A plain word under `password` is a secret in a YAML file and a variable in source code, and a
command's output does not say which it came from. The call does.
"""

import os
from collections.abc import Iterable
from glob import iglob
from itertools import islice
from pathlib import Path

from neo_tui.masking.masker import MAX_FILES, read_text_head
from neo_tui.masking.secret_files import is_configuration


def read_named_files(cwd: Path, words: Iterable[str]) -> dict[str, str]:
    """Return the text of each configuration file among the words, by its name.

    A word may be a glob, and may be relative to the last folder named before it, as after `cd`.
    """
    entered, texts = cwd, dict[str, str]()
    for word in map(os.path.expanduser, filter(str.isprintable, words)):
        for folder in dict.fromkeys((entered, cwd)):
            if os.path.isdir(folder / word):  # noqa: PTH112
                entered = folder / word
                break
            names = [word, *islice(iglob(word, root_dir=folder), MAX_FILES)]  # noqa: PTH207
            texts |= {
                name: text
                for name in dict.fromkeys(names)
                if is_configuration(name) and (text := read_text_head(folder / name))
            }
    return texts
