"""Everyday tools work in the sandbox unasked, or after one narrow question."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness.script import Say, call

pytestmark = pytest.mark.usefixtures("bubblewrap")

REAL_HOME = Path(pwd.getpwuid(os.getuid()).pw_dir)
CHAT = 1


def needing(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
def venv(repo):
    """In the workspace, and borrowing pytest and pip from the one that runs these tests."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo.path / ".venv"], check=True)
    [packages] = repo.path.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    repo.commit("Ignore", {".gitignore": ".venv\n__pycache__\n"})


async def test_a_ten_call_edit_and_test_turn_asks_nothing(venv, chat, model, repo):
    repo.commit("Add", {"cart.py": "def total(prices):\n    return max(prices)\n"})
    test = "from cart import total\n\ndef test_total():\n    assert total([1, 2]) == 3\n"
    # With no -B, Python may miss an edit that keeps a file's size and the second of its time.
    pytest_run = ".venv/bin/python -B -m pytest -q --disable-plugin-autoload"
    calls = [
        call("glob", pattern="*.py"),
        call("grep", pattern="def total"),
        call("read_file", path="cart.py"),
        call("write_file", path="test_cart.py", content=test),
        call("bash", command=pytest_run),
        call("edit_file", path="cart.py", old_string="max(", new_string="0 + sum("),
        call("bash", command="sed -i 's/0 + //' cart.py && mkdir -p out"),
        call("bash", command=f"{pytest_run} 2>&1 | tee out/log | tail -1"),
        call("bash", command='for f in *.py; do wc -l "$f"; done > /tmp/sizes; rm -rf out'),
        call("bash", command="git status --short && git diff"),
    ]
    model.script(*map(Say, calls), "Done")
    await chat.say("Fix the total")
    assert chat.questions == []
    assert [result.failed for result in chat.results] == [at == 4 for at in range(10)]
    assert "1 passed" in chat.results[7].text
    assert "+    return sum(prices)" in chat.results[9].text


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
async def test_a_process_pool(bash, method):
    program = (
        f"import multiprocessing as m; print(m.get_context('{method}').Pool(2).map(abs, [-1]))"
    )
    assert (await bash(f'"$PYTHON" -c "{program}"')).text == "[1]"


@needing("make")
async def test_make(bash, repo):
    repo.write({"Makefile": "all: a b\na b:\n\t@t=$$(mktemp); echo $@ > $$t; mv $$t $@\n"})
    assert not (await bash("make -j2")).failed
    assert repo.read("b") == "b\n"


async def test_pip_installs_after_one_question(venv, bash, chat, site):
    (site.folder / "tally").mkdir()
    with zipfile.ZipFile(site.folder / "tally/tally-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tally.py", "print('tallied')")
        wheel.writestr(
            "tally-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tally\nVersion: 1.0\n"
        )
        wheel.writestr("tally-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tally-1.0.dist-info/RECORD", "")
    index = f"--index-url http://index.test:{site.port} --trusted-host index.test"
    install = f"PIP_CONFIG_FILE=/dev/null .venv/bin/python -m pip install -q {index} tally"
    assert (await bash(f"{install} && .venv/bin/python -m tally", CHAT)).text == "tallied"
    assert [question.note for question in chat.questions] == ["It wants to reach index.test."]


@pytest.mark.slow
@needing("npm")
async def test_npm_installs_after_one_question_and_tests_with_none(bash, chat, repo, site, home):
    (home / ".npmrc").write_text("fund=false\n")
    (package := home / "package").mkdir()
    (package / "package.json").write_text('{"name": "tally", "version": "1.0.0"}')
    (package / "index.js").write_text("module.exports = 3")
    with tarfile.open(site.folder / "tally.tgz", "w:gz") as archive:
        archive.add(package, "package")
    test = "require('node:test')('t', () => require('assert').equal(require('tally'), 3))"
    repo.write(
        {"package.json": json.dumps({"scripts": {"test": "node --test"}}), "a.test.js": test}
    )
    registry = f"http://index.test:{site.port}"
    assert not (await bash(f"npm install --registry {registry} {registry}/tally.tgz", CHAT)).failed
    assert "pass 1" in (await bash("npm test")).text
    assert len(chat.questions) == 1


@pytest.mark.slow
@needing("cargo")
async def test_cargo_test(bash, chat, repo, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", os.getenv("RUSTUP_HOME", str(REAL_HOME / ".rustup")))
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
    repo.write(
        {"Cargo.toml": manifest, "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }"}
    )
    assert "1 passed" in (await bash("cargo test")).text
    assert chat.questions == []


@pytest.fixture
def postgres(free_port):
    """A real server on the user's machine. It refuses to run as root."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")][0]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    programs, user = Path(found).resolve().parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, user or os.getuid())

        def run(program, *arguments):
            command = [programs / program, "-D", data, *arguments]
            subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=shop")
        run("pg_ctl", "start", "-o", f"-p {free_port} -k {data} -h 127.0.0.1")
        yield free_port
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
@needing("psql")
async def test_postgresql_after_one_question(postgres, bash, chat):
    query = f"psql -h localhost -p {postgres} -U shop postgres -Atc 'select 6 * 7'"
    assert f"Add port:{postgres} to needs" in (await bash(query)).text
    assert (await bash(query, CHAT, needs=[f"port:{postgres}"])).text == "42"
    assert (await bash(query)).text == "42"
    assert len(chat.questions) == 1
