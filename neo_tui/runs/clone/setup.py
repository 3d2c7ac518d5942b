"""Propose the command that gives a clone an environment of its own, from its lock files."""

from pathlib import Path

# Never the run's work, even where the project has forgotten to ignore them.
MADE_BY_SETUP = ("/.venv/", "node_modules/", "__pycache__/", "*.egg-info/", "/.bundle/")

_VENV = "python3 -m venv .venv"
# For each language, the first file that is there decides. An environment that was active at
# dispatch must not be the one that is filled.
_LANGUAGES = (
    {
        "uv.lock": "UV_PROJECT_ENVIRONMENT=.venv uv sync --frozen",
        "poetry.lock": f"{_VENV} && (. .venv/bin/activate && poetry install --no-interaction)",
        "requirements.txt": f"{_VENV} && .venv/bin/pip install -r requirements.txt",
    },
    {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        ".yarnrc.yml": "yarn install --immutable",
        "yarn.lock": "yarn install --frozen-lockfile",
        "package-lock.json": "npm ci",
    },
    {"Cargo.lock": "cargo fetch --locked"},
    {"go.sum": "go mod download"},
    {"Gemfile.lock": "bundle config set --local path .bundle/gems && bundle install"},
)
_FOR_TESTS = ("requirements-dev.txt", "requirements-test.txt")


def propose_setup(root: Path) -> str | None:
    """It names no hosts: the sandbox asks about each when it is first reached."""
    commands = []
    for language in _LANGUAGES:
        if name := next((name for name in language if (root / name).is_file()), None):
            more = _FOR_TESTS if name == "requirements.txt" else ()
            commands.append(
                language[name] + "".join(f" -r {x}" for x in more if (root / x).exists())
            )
    return " && ".join(commands) or None
