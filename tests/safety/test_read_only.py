import subprocess
import sys

import pytest

from neo_tui.safety.commands.read_only import is_read_only_script


@pytest.mark.parametrize(
    "command",
    [
        "ls -la src/*.py",
        "cat /etc/hosts .env",
        "git --no-pager log --oneline -5 main..HEAD | head -n 3",
        "git branch --show-current && git status -sb",
        "find . -name '*.py' -not -path './x/*' | sort | uniq -c",
        r"find . \( -name a -o -name b \)",
        "sed -n '1,5p;9,$p' f",
        'grep -rnE "a$|b$" --include=*.py . 2>/dev/null',
        "# look\nrg -n -C2 -g '*.py' x \\\n  src\n",
        "(cd src; LC_ALL=C wc -l a.py)",
    ],
)
def test_plain_reading_is_recognised(command):
    assert is_read_only_script(command)


@pytest.mark.parametrize(
    "command",
    [
        "",
        "pytest",
        "./ls",
        "echo x > f",
        "ls >&f",
        "ls 2>&1 >f",
        "ls >/dev/null.txt",
        "ls | tee f",
        "sed -i s/a/b/ f",
        "sed -n 1p -i f",
        "sed -n '1w out' f",
        "sort -o f f",
        "sort --out=f f",
        "sort >/dev/null -o f",
        "sort -t -- -o f",
        "uniq f out",
        "find . -delete",
        "find . -fprint f",
        "find . -{delete,print}",
        "find *",
        "rg --pre ./x y",
        "git diff --output=f",
        "git diff --ext-diff",
        "git -c core.pager=x log",
        "git branch new",
        "git 'branch -a'",
        "git tag v1",
        "git stash",
        "PATH=. ls",
        "ls $(touch f)",
        'ls "`touch f`"',
        "ls ${x:-`touch f`}",
        "cat <<E\n`touch f`\nE",
        "cat <(touch f)",
        "ls() { touch f; }; ls",
        "ls\n\\\ntouch f",
        "ls\n\\touch f",
        "find . -del\\\nete",
        "ls\rx",
        "ls \0",
        "ls \ud800",
        "ls 'open",
    ],
)
def test_whatever_might_write_is_not(command):
    assert not is_read_only_script(command)


def test_the_parser_loads_on_first_use():
    check = "import sys, neo_tui.safety.gate; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
