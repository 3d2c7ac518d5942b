import pytest
from hypothesis import given
from hypothesis import strategies as st

from neo_tui.config.errors import UsageError
from neo_tui.runs.pipeline.definition import PipelineArgument, bind_arguments, parse_argument_pairs
from neo_tui.runs.pipeline.templates import evaluate, render_items, render_template, render_value

SCOPE = {
    "goal": "Ship",
    "n": 2,
    "on": True,
    "none": [],
    "a": {"word": "Two words", "list": ["x", "y"]},
}


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("a.list", ["x", "y"]),
        ("{{ a.list }}", ["x", "y"]),
        ("a.gone.too", None),
        ("not none", True),
        ("n == 2", True),
        ("n!=2", False),
        ("on == true", True),
        ("a.word == 'two WORDS'", True),
        ("goal == 'this or that'", False),
        ("none or goal", "Ship"),
        ("on and none", []),
        ("none and on or n", 2),
    ],
)
def test_an_expression_has_its_value(expression, value):
    assert evaluate(expression, SCOPE) == value


@given(st.text(min_size=1) | st.sampled_from(["{{ n }}", r"\{{", "a\n\n{{ none }}", r"\1"]))
def test_an_inserted_value_is_never_parsed_again(text):
    assert render_template("<{{ goal }}>", SCOPE | {"goal": text}) == f"<{text}>"


def test_a_paragraph_whose_values_are_empty_is_left_out():
    template = "{{ goal }}\n\nAnswers:\n{{ none }}\n\nList:\n{{ a.list }}\n\n\\{{ n }}"
    assert render_template(template, SCOPE) == "Ship\n\nList:\n- x\n- y\n\n{{ n }}"


def test_a_lone_value_keeps_its_type():
    assert render_value(" {{ n }} ", SCOPE) == 2
    assert render_value("{{ n }}{{ n }}", SCOPE) == "22"
    assert render_items(("{{ a.list }}", "{{ none }}", "z"), SCOPE) == ["x", "y", "z"]


DECLARED = {
    "size": PipelineArgument(enum=("small", "Large"), required=True),
    "rounds": PipelineArgument(type="integer", default="3"),
    "fast": PipelineArgument(type="boolean"),
    "share": PipelineArgument(type="number"),
}


def test_arguments_get_their_types_and_defaults():
    given = parse_argument_pairs(["Size=LARGE", "fast=Yes", "rounds=", "share= 0.5"])
    assert bind_arguments("p", DECLARED, given) == {
        "size": "Large",
        "rounds": 3,
        "fast": True,
        "share": 0.5,
    }


def test_a_whole_number_is_rendered_as_an_integer():
    args = bind_arguments("p", DECLARED, {"size": "small", "share": "1"})
    assert render_template("{{ share }} {{ share == 1 }}", args) == "1 true"


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ([], "p needs --arg size=small|Large"),
        (["size=huge"], "must be one of small, Large, not 'huge'"),
        (["size=small", "round=1"], "no argument 'round'. Did you mean rounds?"),
        (["size=small", "rounds=1.5"], "must be a whole number"),
        (["size=small", "share=nan"], "must be a number"),
        (["size=small", "fast=maybe"], "must be true or false"),
        (["size"], "takes KEY=VALUE"),
        (["size=small", "size=large"], "given twice"),
    ],
)
def test_a_wrong_argument_is_named(pairs, words):
    with pytest.raises(UsageError) as error:
        bind_arguments("p", DECLARED, parse_argument_pairs(pairs))
    assert words in str(error.value)
