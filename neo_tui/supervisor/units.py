"""Generate the systemd or launchd unit that keeps a supervisor running. It holds no API key."""

import os
import plistlib
import sys

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project, config_dir
from neo_tui.runs.spawn import absolute_home_env


def systemd_unit(name: str, project: Project, model: str | None) -> str:
    unit = f"neo-supervisor-{name}.service"
    command = " ".join(
        _quote(each.replace("$", "$$")) for each in _build_command(name, project, model)
    )
    variables = " ".join(_quote(f"{key}={value}") for key, value in _build_environment().items())
    return f"""\
# Save this as ~/.config/systemd/user/{unit}, and run:
#   systemctl --user enable --now {unit}
[Unit]
Description=neo supervisor {name}

[Service]
ExecStart={command}
Environment={variables}
EnvironmentFile=-{_require_printable(str(config_dir() / "supervisor.env")).replace("%", "%%")}
Restart=on-failure
RestartSec=30
RestartPreventExitStatus=2
# Runs outlive the supervisor that started them.
KillMode=process

[Install]
WantedBy=default.target"""


def launchd_unit(name: str, project: Project, model: str | None) -> str:
    job = {
        "Label": f"neo.supervisor.{name}",
        "ProgramArguments": _build_command(name, project, model),
        "EnvironmentVariables": _build_environment(),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "AbandonProcessGroup": True,
    }
    return plistlib.dumps(job).decode().rstrip()


def _build_command(name: str, project: Project, model: str | None) -> list[str]:
    neo = [sys.executable, "-P", "-m", "neo_tui", "-C", str(project.cwd)]
    words = [*neo, *(["--model", model] if model else []), "supervise", "--foreground"]
    return [*map(_require_printable, words), "--name", name]


def _build_environment() -> dict[str, str]:
    """Return the variables to pass on. A service starts with few, and runs need the user's
    tools."""
    kept = ("PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    variables = {key: os.environ[key] for key in kept if key in os.environ} | absolute_home_env()
    return {key: _require_printable(value) for key, value in variables.items()}


def _require_printable(text: str) -> str:
    if not text.isprintable():
        raise UsageError(f"A unit cannot hold {text!r}. Use a name of printable characters.")
    return text


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
