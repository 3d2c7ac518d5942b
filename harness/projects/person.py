"""A person's home folder, with their settings, warm caches, git hooks and one project."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.projects.ecosystems import Ecosystem
from harness.projects.registry import CRATES, GO, MAVEN, NPM, PRIVATE_NPM, PYPI, TOKEN, Registry
from harness.repos import Repo
from neo_tui.config.paths import delete_folder

SAMPLES = Path(__file__).with_name("samples")
NEO_FOLDERS = (".config/neo", ".cache/neo", ".local/share/neo", ".local/state/neo")

_SETTINGS = {
    ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n",
    ".ssh/id_ed25519": "A private key\n",
    ".config/pip/pip.conf": (
        f"[global]\nindex-url = {PYPI}/simple\ntrusted-host = {PYPI.removeprefix('http://')}\n"
    ),
    ".config/uv/uv.toml": f'[[index]]\nurl = "{PYPI}/simple"\ndefault = true\n',
    ".npmrc": (
        f"registry={NPM}/\n@acme:registry={PRIVATE_NPM}/\n"
        f"{PRIVATE_NPM.removeprefix('http:')}/:_authToken={TOKEN}\n"
        "audit=false\nupdate-notifier=false\n"
    ),
    ".cargo/config.toml": (
        '[source.crates-io]\nreplace-with = "mirror"\n'
        f'[source.mirror]\nregistry = "sparse+{CRATES}/"\n'
    ),
    ".config/go/env": f"GOPROXY={GO}\nGOSUMDB=off\n",
    ".config/go/telemetry/mode": "off\n",
    ".m2/settings.xml": (
        "<settings><mirrors><mirror><id>mirror</id><mirrorOf>*</mirrorOf>"
        f"<url>{MAVEN}</url></mirror></mirrors></settings>\n"
    ),
    # Java takes the home folder from the user database, and not from HOME.
    ".mavenrc": 'MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1 $MAVEN_OPTS"\n',
}
_IGNORED = (".venv", "__pycache__", "node_modules", "dist", "target", ".env")
_HOOK = "- {id: markers, name: no conflict markers, entry: markers.sh, language: script}\n"


@dataclass(frozen=True)
class Person:
    home: Path
    ecosystem: Ecosystem
    registry: Registry

    @property
    def checkout(self) -> Repo:
        return Repo(self.home / "code/shop")

    @property
    def variables(self) -> dict[str, str]:
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), self.registry.url)
        proxies["no_proxy"] = "127.0.0.1,localhost"
        # rustup's programs find their toolchains through HOME.
        rustup = os.getenv("RUSTUP_HOME", str(Path.home() / ".rustup"))
        basics = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        return basics | proxies | {"RUSTUP_HOME": rustup}

    def run(self, command: str) -> str:
        """Run a command in the checkout, as in the person's own terminal."""
        # Java ignores `http_proxy`, and has no other way to the registry's made-up host.
        java = f"-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={self.registry.server_port}"
        ran = subprocess.run(
            ["bash", "-c", command],
            cwd=self.checkout.path,
            env=self.variables | {"MAVEN_OPTS": java},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert ran.returncode == 0, f"The person's own `{command}` failed:\n{ran.stdout}"
        return ran.stdout

    def set_up(self) -> None:
        """Write the settings and the project, install its dependencies and hooks, and test it."""
        Repo(self.home).write(_SETTINGS)
        hooks = Repo.create(self.home / "hooks")
        hooks.write({"markers.sh": "#!/bin/sh\n! grep '^<<<<<<< ' \"$@\"\n"})
        (hooks.path / "markers.sh").chmod(0o755)
        revision = hooks.commit("Add a hook", {".pre-commit-hooks.yaml": _HOOK})
        config = f"repos:\n- {{repo: {hooks.path}, rev: '{revision}', hooks: [{{id: markers}}]}}\n"
        checkout = Repo.create(self.checkout.path)
        for sample in self.ecosystem.samples:
            shutil.copytree(SAMPLES / sample, checkout.path, dirs_exist_ok=True)
        ignored = "".join(f"{name}\n" for name in _IGNORED)
        checkout.write(
            {"README.md": "# Shop\n", ".gitignore": ignored, ".pre-commit-config.yaml": config}
        )
        self.run(f"{self.ecosystem.install} && {self.ecosystem.test.text}")
        self.run("pre-commit install && git add -A && git commit -m 'Start the shop'")
        delete_folder(hooks.path)  # From now on only pre-commit's cache has the hook.
        subprocess.run(["cp", "-a", self.home, self._saved_home], check=True)

    def reset(self) -> None:
        """Put the home back as it was after `set_up`."""
        delete_folder(self.home)
        subprocess.run(["cp", "-a", self._saved_home, self.home], check=True)

    def fingerprints(self, *skipped: Path) -> dict[str, str]:
        """Return a digest of each file in the home, apart from neo's own and those in `skipped`."""
        left_out = {*skipped, *(self.home / name for name in NEO_FOLDERS)}
        found = {}
        for folder, folders, files in os.walk(self.home):
            folders[:] = [name for name in folders if Path(folder, name) not in left_out]
            for path in (Path(folder, name) for name in files):
                content = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(self.home))] = hashlib.sha1(content).hexdigest()
        return found

    @property
    def _saved_home(self) -> Path:
        return self.home.with_name("saved")
