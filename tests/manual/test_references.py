"""Whatever the manual names is there."""

import re
from itertools import pairwise

import click
import pytest

from harness.manual import PAGES, ROOT, tokens_of
from neo_tui.cli.root import COMMANDS, neo

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    tokens = tokens_of(page)
    titles = (b.content for a, b in pairwise(tokens) if a.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links_of(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens_of(page))
    return [target for target in targets if target and "://" not in target]


def code_of(page):
    return [token.content for token in tokens_of(page) if token.type == "code_inline"]


def unknown_in(words, command=neo):
    """The verbs and options that it lacks. `a|b` names both, and capitals stand for a value."""
    context = click.Context(command, help_option_names=["--help"])
    options = {
        name: p for p in command.get_params(context) for name in (*p.opts, *p.secondary_opts)
    }
    for position, word in enumerate(words):
        before = options.get(words[position - 1]) if position else None
        if word.startswith("-"):
            yield from [word] * (word not in options)
        elif isinstance(command, click.Group) and re.fullmatch(r"[a-z|-]+", word):
            if before and not before.is_flag:
                continue
            for verb in word.split("|"):
                if verb in command.list_commands(context):
                    yield from unknown_in(words[position + 1 :], command.get_command(context, verb))
                else:
                    yield verb
            return


def words_of(code):
    return [word for word in re.sub(r'"[^"]*"|[][()]', " ", code).split()[1:] if word != "|"]


@pages
def test_each_link_leads_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@pages
def test_each_command_that_is_named_exists_with_its_options(page):
    named = (code for code in code_of(page) if code.startswith("neo "))
    assert {code: wrong for code in named if (wrong := [*unknown_in(words_of(code))])} == {}


def test_a_wrong_verb_or_option_would_be_found():
    assert [*unknown_in(words_of("neo --model x runs merge|mrege ID [--sqash]"))] == [
        "--sqash",
        "mrege",
    ]


def test_the_readme_leads_to_every_page_and_the_manual_names_every_command():
    linked = {(ROOT / link).resolve() for link in links_of(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in COMMANDS if not re.search(rf"neo {name}\b", manual)] == []
