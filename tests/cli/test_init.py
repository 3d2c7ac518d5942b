import json
import re

from neo_tui.config.layers import load_config
from neo_tui.config.paths import Project
from neo_tui.config.settings import Settings


def test_the_written_settings_change_nothing_and_are_valid_once_uncommented(neo, repo):
    (repo.path / "src").mkdir()
    assert "neo doctor" in neo("init", cwd=repo.path / "src").stdout
    place, path = Project.at(repo.path), repo.path / "neo.yaml"
    assert load_config(place).settings == Settings()
    path.write_text(re.sub(r"(?m)^# (?= *\w+:)", "", path.read_text()))
    settings = load_config(place, trusted=lambda _: True).settings
    assert settings.permissions.deny and settings.sandbox.ports and settings.phases


def test_settings_that_exist_are_left_alone(neo, repo):
    (repo.path / "neo.yaml").write_text("model: haiku\n")
    assert json.loads(neo("init", "--json").stdout)["created"] is False
    assert (repo.path / "neo.yaml").read_text() == "model: haiku\n"


def test_a_link_in_the_place_of_the_settings_is_not_written_through(neo, repo, home):
    (repo.path / "neo.yaml").symlink_to(home / "elsewhere")
    assert "unchanged" in neo("init").stdout
    assert not (home / "elsewhere").exists()
