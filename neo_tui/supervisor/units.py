"""A unit with which systemd or launchd keeps a supervisor running. It holds no key."""

import os
import plistlib
import sys

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Place, config_dir
from neo_tui.runs.detach import absolute_home


def systemd_unit(name: str, place: Place, model: str | None) -> str:
    unit = f"neo-supervisor-{name}.service"
    command = " ".join(_quoted(each.replace("$", "$$")) for each in _command(name, place, model))
    variables = " ".join(_quoted(f"{key}={value}") for key, value in _environment().items())
    return f"""\
# Save this as ~/.config/systemd/user/{unit}, and run:
#   systemctl --user enable --now {unit}
[Unit]
Description=neo supervisor {name}

[Service]
ExecStart={command}
Environment={variables}
EnvironmentFile=-{_plain(str(config_dir() / "supervisor.env")).replace("%", "%%")}
Restart=on-failure
RestartSec=30
RestartPreventExitStatus=2
# Runs outlive the supervisor that started them.
KillMode=process

[Install]
WantedBy=default.target"""


def launchd_unit(name: str, place: Place, model: str | None) -> str:
    job = {
        "Label": f"neo.supervisor.{name}",
        "ProgramArguments": _command(name, place, model),
        "EnvironmentVariables": _environment(),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "AbandonProcessGroup": True,
    }
    return plistlib.dumps(job).decode().rstrip()


def _command(name: str, place: Place, model: str | None) -> list[str]:
    neo = [sys.executable, "-P", "-m", "neo_tui", "-C", str(place.cwd)]
    words = [*neo, *(["--model", model] if model else []), "supervise", "--foreground"]
    return [*map(_plain, words), "--name", name]


def _environment() -> dict[str, str]:
    """A service starts with next to nothing, and runs need the person's tools."""
    kept = ("PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    variables = {key: os.environ[key] for key in kept if key in os.environ} | absolute_home()
    return {key: _plain(value) for key, value in variables.items()}


def _plain(text: str) -> str:
    if not text.isprintable():
        raise UsageError(f"A unit cannot hold {text!r}. Use a name of printable characters.")
    return text


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
