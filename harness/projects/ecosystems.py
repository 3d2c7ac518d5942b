"""Each ecosystem's sample project, and the ordinary commands that are tried on it."""

import shutil
from dataclasses import dataclass

from harness.projects.registry import MAVEN_REPOSITORY


@dataclass(frozen=True)
class Command:
    text: str
    shows: str = ""  # a pattern that its output has when it really worked
    edits: bool = False  # It changes the project, so a read-only turn does not try it.
    needs: tuple[str, ...] = ()  # what the `bash` tool's description tells a model to ask for


@dataclass(frozen=True)
class Ecosystem:
    name: str
    programs: tuple[str, ...]
    samples: tuple[str, ...]  # folders of `samples/`, which together make the project
    source: str  # the file that holds `net + `
    install: str  # what the person has run in their checkout
    test: Command
    others: tuple[Command, ...]

    @property
    def missing(self) -> list[str]:
        missing = [name for name in (*self.programs, "pre-commit") if not shutil.which(name)]
        if self.name == "maven" and not (MAVEN_REPOSITORY / "org/apache/maven/plugins").exists():
            missing.append(f"Maven's plugins in {MAVEN_REPOSITORY}")
        return missing

    @property
    def commands(self) -> tuple[Command, ...]:
        fault = Command(
            f"sed -i 's/net + /net + 1 + /' {self.source}; ! {self.test.text}; failed=$?; "
            f"sed -i 's/net + 1 + /net + /' {self.source}; exit $failed",
            r"\b121\b",
            edits=True,
        )
        return (self.test, fault, *self.others, *_COMMON)


_COMMON = (
    Command("git status", "On branch"),
    Command("git diff HEAD --stat && git log --oneline", "Start the shop"),
    Command('file=$(mktemp) && cat > "$file" <<END && cat "$file"\nnoted\nEND', "noted"),
    Command("pre-commit run --all-files", r"no conflict markers\.+Passed"),
    Command(
        "echo Prices include tax. >> README.md && git add -A && git commit -m 'Explain prices'",
        r"\] Explain prices",
        edits=True,
        needs=("git",),
    ),
)
_PYTHON_SOURCE = "src/shop/__init__.py"
_COUPON = "<groupId>example</groupId><artifactId>coupon</artifactId><version>1.0.0</version>"

ECOSYSTEMS = (
    Ecosystem(
        "pip",
        ("python3",),
        ("python", "pip"),
        _PYTHON_SOURCE,
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        Command(".venv/bin/pytest", "1 passed"),
        (
            Command(".venv/bin/ruff check", "All checks passed"),
            Command(".venv/bin/python tests/serve.py", "connected"),
            Command(".venv/bin/pip wheel --no-deps -w dist .", "Successfully built shop"),
            Command(".venv/bin/pip install coupon", "installed coupon", edits=True),
        ),
    ),
    Ecosystem(
        "uv",
        ("uv", "uvx"),
        ("python", "uv"),
        _PYTHON_SOURCE,
        "uv sync",
        Command("uv run pytest", "1 passed"),
        (
            Command("uv run ruff check", "All checks passed"),
            Command("uv sync --offline"),
            Command("uv build", r"built dist/shop-1.0.0-py3"),
            Command("uvx shout hello", "HELLO"),
            Command("uv add coupon && uv run python -c 'import coupon'", edits=True),
        ),
    ),
    Ecosystem(
        "poetry",
        ("poetry",),
        ("python", "poetry"),
        _PYTHON_SOURCE,
        "poetry install",
        Command("poetry run pytest", "1 passed"),
        (
            Command("poetry run ruff check", "All checks passed"),
            Command("poetry build", r"Built shop-1.0.0-py3"),
            Command("poetry install", "Installing the current project", edits=True),
            Command("poetry add coupon && poetry run python -c 'import coupon'", edits=True),
        ),
    ),
    Ecosystem(
        "npm",
        ("npm", "npx"),
        ("npm",),
        "index.js",
        "npm install",
        Command("npm test", "pass 1"),
        (
            Command("npm run lint", "LINTED"),
            Command("npm run build", "BUILT"),
            Command("npx --yes yell hello", "HELLO"),
            Command("npm ci --offline", "added 3 packages", edits=True),
            Command("npm install coupon && node -e 'require(\"coupon\")'", edits=True),
        ),
    ),
    Ecosystem(
        "pnpm",
        ("pnpm",),
        ("pnpm",),
        "packages/prices/index.js",
        "pnpm install",
        Command("pnpm test", "pass 1"),
        (
            Command("pnpm lint", "LINTED"),
            Command("pnpm build", "BUILT"),
            Command("pnpm dlx yell hello", "HELLO"),
            Command("pnpm install --offline --frozen-lockfile", "Done in", edits=True),
            Command("pnpm add -w coupon && node -e 'require(\"coupon\")'", edits=True),
        ),
    ),
    Ecosystem(
        "cargo",
        ("cargo", "cargo-clippy", "cargo-fmt"),
        ("cargo",),
        "src/lib.rs",
        "cargo build",
        Command("cargo test --offline", "1 passed"),
        (
            Command("cargo clippy && cargo fmt --check", "Finished"),
            Command("cargo build --release", "Finished"),
            Command("cargo add coupon && cargo check", "Checking coupon", edits=True),
        ),
    ),
    Ecosystem(
        "go",
        ("go",),
        ("go",),
        "main.go",
        "go mod tidy",
        Command("go test ./...", r"ok\s+example.test/shop"),
        (
            Command("go vet ./..."),
            Command("go build -o dist/shop && dist/shop", "120"),
            Command("go get example.test/coupon", "added example.test/coupon", edits=True),
        ),
    ),
    Ecosystem(
        "maven",
        ("mvn", "javac"),
        ("maven",),
        "src/main/java/Shop.java",
        "mvn -B install",
        Command("mvn -B test", "Tests run: 1, Failures: 0"),
        (
            Command("mvn -B -o install", "BUILD SUCCESS"),
            Command(
                f"sed -i 's|</dependencies>|<dependency>{_COUPON}</dependency>&|' pom.xml"
                " && mvn -B compile",
                "Downloaded from .*coupon-1.0.0.jar",
                edits=True,
            ),
        ),
    ),
)
