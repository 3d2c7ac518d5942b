"""Detect a repository's setup command from its lock files, and propose it to the user once."""

from pathlib import Path

from neo_tui.journal.decisions import Decision, DecisionOption, create_decision, list_decisions
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database, transaction

# Never the run's work, even where the project has forgotten to ignore them.
SETUP_OUTPUT_PATTERNS = ("/.venv/", "node_modules/", "__pycache__/", "*.egg-info/", "/.bundle/")

_VENV = "python3 -m venv .venv"
# For each language, the first file that exists decides. The commands must not install into a
# virtual environment that was active at dispatch.
_SETUP_BY_LOCK_FILE = (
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
_TEST_REQUIREMENTS = ("requirements-dev.txt", "requirements-test.txt")
# It cannot clash: no decision that a user or a program creates has a dot in its type.
SETUP_DECISION_TYPE = "runs.setup"


def detect_setup_command(root: Path) -> str | None:
    """Return the setup command for the lock files, if any.

    It names no hosts: the sandbox asks about each when it is first reached.
    """
    commands = []
    for language in _SETUP_BY_LOCK_FILE:
        if name := next((name for name in language if (root / name).is_file()), None):
            more = _TEST_REQUIREMENTS if name == "requirements.txt" else ()
            commands.append(
                language[name] + "".join(f" -r {x}" for x in more if (root / x).exists())
            )
    return " && ".join(commands) or None


def propose_setup_once(db: Database, repository: int, root: Path) -> str:
    """Create a decision on the setup command, once. Return a note for the user, or ""."""
    if not (command := detect_setup_command(root)):
        return ""
    with transaction(db):
        if _find_proposal(db, repository):
            return ""
        decision = create_decision(
            db,
            Origin(repository),
            "Run this in each run's clone, in the sandbox, before the agent starts?",
            (DecisionOption("yes", "Yes"), DecisionOption("no", "No")),
            type=SETUP_DECISION_TYPE,
            context=command,
        )
    return (
        f"A clone has no dependencies. To run `{command}` in each from now on: "
        f"`neo decision answer {decision.id} yes`, or set `runs.setup`."
    )


def find_accepted_setup(db: Database, repository: int) -> str | None:
    proposal = _find_proposal(db, repository)
    return proposal.context if proposal and proposal.given == "yes" else None


def _find_proposal(db: Database, repository: int) -> Decision | None:
    return next(
        (d for d in list_decisions(db, type=SETUP_DECISION_TYPE) if d.repository_id == repository),
        None,
    )
