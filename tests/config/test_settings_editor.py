"""Changing a setting leaves every other byte of the file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from neo_tui.config.errors import UsageError
from neo_tui.config.layers import user_config_file, user_settings
from neo_tui.config.settings_editor import change_setting

OTHERS = """\
model:    'opus'   # aligned
context_window: ~
permissions:
    # Never these
    deny: [ rm -rf,
            sudo ]
"""


def changed(before, key, value):
    user_config_file().parent.mkdir(exist_ok=True)
    user_config_file().write_bytes(before.encode())
    change_setting(tuple(key.split(".")), value)
    return user_config_file().read_bytes().decode()


@pytest.mark.parametrize("start", ["", "\ufeff", "---\n", "# Mine\r\n"])
@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("budget:\n    run_usd: 1  # low\n", 2, "budget:\n    run_usd: 2  # low\n"),
        ("budget:\n    daily_usd:  9\n", 2, "budget:\n    run_usd: 2\n    daily_usd:  9\n"),
        ("budget:\n    run_usd: 1\n    daily_usd:  9\n", None, "budget:\n    daily_usd:  9\n"),
        ("budget: {daily_usd: 9}\n", 2, "budget: {run_usd: 2, daily_usd: 9}\n"),
        ("budget:\n  run_usd: 1\n", None, "budget: {}\n"),
        ("budget:\n", 2, "budget:\n  run_usd: 2\n"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_the_entry_changes(start, old, value, new, ending):
    before, after = (start + (each + OTHERS).replace("\n", ending) for each in (old, new))
    assert changed(before, "budget.run_usd", value) == after


def test_a_new_section_follows_a_last_line_with_no_ending():
    assert changed("model:  opus", "budget.run_usd", 2) == "model:  opus\nbudget:\n  run_usd: 2\n"


def test_a_list_is_replaced_and_its_comments_stay():
    before = "permissions:\n  deny:\n    # Why\n    - a\n\n# Next\nmodel:  opus\n"
    after = changed(before, "permissions.deny", ["b"])
    assert "# Why\n" in after and after.endswith("- b\n\n# Next\nmodel:  opus\n")
    assert user_settings().permissions.deny == ("b",)


def test_a_file_in_utf16_is_refused_untouched():
    user_config_file().parent.mkdir()
    user_config_file().write_bytes(content := "model: opus\n".encode("utf-16"))
    with pytest.raises(UsageError, match="Edit it by hand"):
        change_setting(("model",), "haiku")
    assert user_config_file().read_bytes() == content


def test_changes_at_the_same_time_are_all_kept():
    names = [f"server{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: change_setting(("mcp", name), {"command": "x"}), names))
    assert sorted(user_settings().mcp) == names
