"""The gate's reading of a command, checked against what bash really does with it."""

import subprocess

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neo_tui.safety.commands.parser import parse_script, word_texts

# `p` only prints its arguments, and PATH leads nowhere, so no text here can run a program.
PRINTER = "p() { printf '%s\\1' p \"$@\" >&3; printf '\\2' >&3; }; exec 3>&1\n"
PIECES = [
    " ",
    " ",
    " ",
    "p",
    "a",
    "é",
    "-x",
    "=",
    "#",
    "!",
    "'",
    '"',
    "\\",
    "$",
    "\t",
    "\\\n",
    "{",
    "}",
]
PIECES += ["'a b'", '"a b"', '"\\"\\a"', "''", '"$"', "\\ ", ",", "; p ", "\np ", " && p ", " 2>&1"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "p " + "".join(pieces)))
def test_a_plain_script_runs_the_very_words_that_were_judged(tmp_path, source):
    script = parse_script(source)
    if script.plain and all(command[0].text == "p" for command in script.commands):
        bash = ["/bin/bash", "-c", PRINTER + source]
        ran = subprocess.run(bash, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True)
        calls = [tuple(call.split("\1")[:-1]) for call in ran.stdout.decode().split("\2")[:-1]]
        assert (calls, ran.stderr) == ([*map(word_texts, script.commands)], b"")
