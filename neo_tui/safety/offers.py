"""The rule to offer with a question. Any words may follow a rule, so few commands get one."""

import re
import shlex

from neo_tui.safety.shell import Command, texts

_NAME = r"\w[\w:.-]*"
_FOLDER = r"(?:[\w./-]*/)?"
_RUNNER = r"(?:(?:uv|poetry|pipenv|pdm) run |(?:bundle|pnpm) exec |npx )?"
_CHECKERS = (
    r"(?:black|ctest|eslint|flake8|isort|jest|lint-imports|mocha|mypy|nox|phpunit|prettier|pylint"
    r"|pyright|pytest|rspec|rubocop|shellcheck|tox|tsc|unittest|vitest|ruff (?:check|format))"
)
_TASKS = r"(?:bench|build|check|clippy|compile|fmt|format|lint|test|typecheck|verify|vet)"
_SHAPES = (
    rf"(?:python[\d.]* -m )?{_CHECKERS}",
    rf"(?:bazel|bun|cargo|deno|dotnet|go|gradlew?|mix|mvnw?|npm|pnpm|swift|yarn|zig) {_TASKS}",
    rf"(?:bun|npm|pnpm|yarn) run {_NAME}",
    rf"(?:just|make|rake) {_NAME}",
    r"(?:(?:bash|node|python[\d.]*|ruby|sh) )?(?!-)[\w./-]+\.(?:js|mjs|py|rb|sh)",
    r"git (?:add|commit|switch)",
    r"gh (?:issue|pr|run) (?:checks|diff|list|status|view)",
    r"npm ci|uv sync",
)
_OFFER = rf"{_RUNNER}{_FOLDER}(?:{'|'.join(_SHAPES)})(?= |\Z)"
_WIDER = (
    r"(?:git (?!config)[a-z][a-z-]*|gh [a-z]+ [a-z]+|(?:docker|podman)(?: compose)? [a-z]+)(?= |\Z)"
)


def offer(command: Command) -> str | None:
    return _start(_OFFER, command)


def offer_to_widen(command: Command) -> str | None:
    """The prefix for a rule that grants `git` or `outside`."""
    return _start(_WIDER, command) or offer(command)


def _start(pattern: str, command: Command) -> str | None:
    match = re.match(pattern, shlex.join(texts(command)), re.ASCII)
    return match[0] if match else None
