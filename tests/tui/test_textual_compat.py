import ast
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import textual
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from neo_tui import tui
from neo_tui.chat import terminal_input
from neo_tui.tui.textual_compat.patches import WholePasteParser

PASTED = "\x1b[31mred\x1b[0m\r\x1b]0;title\x07" + "a long line\r" * 5 + "\x1b"
INPUT = f"a\x1b[200~{PASTED}\x1b[201~\x1b[A\x1b[200~two\x1b[201~\r"


def test_only_a_lone_key_after_a_silence_ends_a_paste_that_has_no_end(monkeypatch):
    monkeypatch.setattr(terminal_input, "PASTE_TIMEOUT_SECONDS", -1)
    parser, reads = WholePasteParser(), ["\x1b[200~one\r", "a slow link sends more\r", "x"]
    paste, key = (event for data in reads for event in parser.feed(data))
    assert (paste.text, key.key) == ("one\ra slow link sends more\r", "x")


@given(st.sets(st.integers(1, len(INPUT) - 1)))
def test_a_paste_with_escapes_is_one_event_however_it_is_split(cuts):
    parser, edges = WholePasteParser(), [0, *sorted(cuts), len(INPUT)]
    heard = [
        event.text if isinstance(event, events.Paste) else event.key
        for start, end in pairwise(edges)
        for event in parser.feed(INPUT[start:end])
    ]
    assert heard == ["a", PASTED, "up", "two", "enter"]


def test_a_frame_is_whole_although_python_is_unbuffered_and_a_signal_cuts_its_write():
    program = """
import signal, sys
from neo_tui.tui.textual_compat.patches import buffer_output
buffer_output()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
sys.__stderr__.write("x" * 2_000_000)
sys.__stderr__.flush()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    (master, slave), received = os.openpty(), 0
    with subprocess.Popen([sys.executable, "-u", "-c", program], stderr=slave):
        os.close(slave)
        with suppress(OSError):  # The program has gone.
            while chunk := os.read(master, 4_096):
                received += len(chunk)
    os.close(master)
    assert received == 2_000_000


def test_textuals_private_parts_are_used_only_in_textual_compat():
    """Elsewhere, a name that Textual also has must be neo's own, and must override nothing."""
    used, defined, overridden = set(), {"_replace"}, set()  # Every NamedTuple has `_replace`.
    for found in pkgutil.walk_packages(tui.__path__, "neo_tui.tui."):
        if "textual_compat" in found.name:
            continue
        module = import_module(found.name)
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            match node:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    defined.add(name)
                case ast.Attribute(attr=name, ctx=ast.Store()):
                    defined.add(name)
                case ast.Attribute(value=owner, attr=name) if ast.unparse(owner) != "os":
                    used.add(name)
                case ast.ImportFrom(module=path, names=names) if path.startswith("textual"):
                    used.update(path.split("."), (each.name for each in names))
        for _, own in inspect.getmembers(module, inspect.isclass):
            methods = {name for name, each in vars(own).items() if inspect.isfunction(each)}
            for base in own.__mro__:
                if own.__module__ == found.name and base.__module__.startswith("textual"):
                    overridden |= methods & vars(base).keys()
    source = "".join(path.read_text() for path in Path(textual.__file__).parent.rglob("*.py"))
    assert ((used - defined) | overridden) & set(re.findall(r"\b_[a-z]\w*", source, re.I)) == set()
