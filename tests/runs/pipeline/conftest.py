from textwrap import dedent

import pytest

from harness.agents import ScriptedAgents


@pytest.fixture
def define(home):
    """Write one of the user's own pipelines, or with `folder`, a repository's."""

    def write(text, name="mine", folder=None):
        folder = folder / ".neo/pipelines" if folder else home / "neo/pipelines"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yml").write_text(dedent(text).lstrip("\n"))

    return write


@pytest.fixture
def scripted_agents(model):
    def cast(**parts):
        model.otherwise = ScriptedAgents(**parts)
        return model.otherwise

    return cast
