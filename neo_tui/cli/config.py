"""`neo config` and its verbs."""

import re
from typing import Any

import click
import msgspec
import yaml

from neo_tui.cli.output import json_option, pass_to_subcommand, print_json, print_text
from neo_tui.cli.root import GlobalOptions
from neo_tui.config.errors import UsageError, did_you_mean
from neo_tui.config.layers import user_config_file
from neo_tui.config.paths import abbreviate
from neo_tui.safety.trust import load_trusted_config


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def config(context: click.Context, output: str) -> None:
    """Show the settings that hold here, or change one of yours."""
    if not pass_to_subcommand(context, output=output):
        context.invoke(get, key="", output=output)


@config.command()
@click.argument("key", default="")
@json_option
@click.pass_obj
def get(options: GlobalOptions, key: str, output: str) -> None:
    """Show a setting, such as budget.daily_usd, as it holds here."""
    value = msgspec.json.decode(msgspec.json.encode(load_trusted_config(options.project).settings))
    for part in filter(None, key.split(".")):
        if part not in (known := value if isinstance(value, dict) else {}):
            raise UsageError(f"There is no setting {key}.{did_you_mean(part, known)}")
        value = known[part]
    if output == "json":
        print_json(value)
    elif isinstance(value, str):
        print_text(value)
    else:
        print_text(
            yaml.safe_dump(value, sort_keys=False, allow_unicode=True).removesuffix("...\n").strip()
        )


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@json_option
def set_(key: str, value: str, output: str) -> None:
    """Change a setting in your config.yaml. Write a list as [a, b]; null gives the default."""
    from neo_tui.config.settings_editor import change_setting

    keys, parsed = tuple(key.split(".")), _parse_value(value)
    if keys[0] == "mcp":
        raise UsageError("Change servers with `neo mcp add` and `neo mcp remove`.")
    change_setting(keys, parsed)
    if output == "json":
        print_json({"key": key, "value": parsed})
    else:
        print_text(f"Set {key} in {abbreviate(user_config_file())}.")


def _parse_value(text: str) -> Any:
    try:
        if text.startswith(("[", "{")):
            return yaml.load(text, yaml.BaseLoader)  # It leaves each item as text.
    except yaml.YAMLError:
        raise UsageError("That is not valid YAML. Write a list as [a, b].") from None
    is_literal = re.fullmatch(r"true|false|null|(0|[1-9]\d{0,15})(\.\d*[1-9])?", text, re.ASCII)
    return msgspec.json.decode(text) if is_literal else text
