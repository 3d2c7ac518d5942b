"""A run with no settings has what the user has installed, and tests its own code with it."""

import json
import os
import subprocess
import sys

import pytest

from harness.runs import bash, finish
from neo_tui import api
from neo_tui.runs.clone.dependencies import find_mismatch
from neo_tui.runs.store import list_run_notes
from neo_tui.safety.sandbox.probe import probe

CHECK = ("--check", "shop-test")


@pytest.fixture(autouse=True)
def bubblewrap():
    if probe().name != "bubblewrap":
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)("needs bubblewrap")


@pytest.fixture
def packages(repo):
    """A virtual environment with a library, a script and an editable install of the project."""
    files = {"requirements.txt": "tax\n", "src/shop.py": "PRICE = 1\n", ".gitignore": ".venv\n"}
    repo.commit("Add the shop", files)
    venv = repo.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "tax.py").write_text("RATE = 2\n")
    (packages / "shop.pth").write_text(f"{repo.path}/src\n")
    test = "import shop, tax\nassert shop.PRICE == tax.RATE\n"
    (venv / "bin/shop-test").write_text(f"#!{venv}/bin/python\n{test}")
    (venv / "bin/shop-test").chmod(0o755)
    return packages


def notes(runs, run):
    return " ".join(list_run_notes(runs.db, run.id))


def test_a_check_passes_on_the_runs_fix_with_the_users_packages(runs, repo, model, packages):
    model.script(bash(f"echo 'PRICE = 2' > {repo.path}/src/shop.py"), finish())
    run = runs.start_and_wait(*CHECK)
    assert (run.status, notes(runs, run)) == (
        "completed",
        "Its commands have a private copy of your .venv.",
    )
    assert repo.git("diff", "--name-only", "main", run.branch) == "src/shop.py"
    assert repo.read("src/shop.py") == "PRICE = 1\n" and runs.json("decision", "list") == []
    assert not list(packages.glob("__pycache__"))


def test_a_check_fails_on_the_runs_code_though_the_users_would_pass(runs, repo, model, packages):
    repo.write({"src/shop.py": "PRICE = 2\n"})
    model.script(finish(), finish(), finish())
    run = runs.start_and_wait(*CHECK)
    assert run.status == "failed" and "AssertionError" in run.result["checks"][0]["output"]


def test_each_package_of_a_monorepo_has_its_own(runs, repo, model):
    manifests = {f"{folder}package.json": "{}" for folder in ("", "apps/web/", "apps/bare/")}
    repo.commit("Add packages", manifests | {".gitignore": "node_modules\n"})
    repo.write({"node_modules/a": "top\n", "apps/web/node_modules/b": "web\n"})
    model.script(finish())
    run = runs.start_and_wait("--check", "cat node_modules/a apps/web/node_modules/b")
    assert run.result["checks"][0]["output"] == "top\nweb"


def test_packages_for_another_lock_file_are_left_out(runs, repo, model, packages):
    repo.write({"requirements.txt": "tax==2\n"})
    model.script(finish())
    run = runs.start_and_wait("--check", "test ! -e .venv")
    assert run.status == "completed"
    assert "lacks your .venv: the run's requirements.txt differs" in notes(runs, run)
    assert "neo decision answer" in notes(runs, run)


@pytest.mark.parametrize("how", [{}, {"editable": True}], ids=["copied", "compiled"])
def test_an_installed_copy_of_the_users_code_is_never_tested(runs, repo, model, packages, how):
    (packages / "shop-1.dist-info").mkdir()
    (packages / "shop-1.dist-info/RECORD").write_text("shop/_fast.abi3.so,,\n")
    origin = {"url": repo.path.as_uri(), "dir_info": how}
    (packages / "shop-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    model.script(finish())
    run = runs.start_and_wait("--check", "test ! -e .venv")
    assert run.status == "completed" and "a copy of your code" in notes(runs, run)


def test_a_sealed_run_gets_none_of_them(runs, repo, model, packages):
    model.script(finish())
    check = f"test ! -e .venv && test ! -e {packages}/tax.py"
    started = api.dispatch(api.Order("developer", "Look", checks=(check,), sealed=True), repo.path)
    assert runs.wait(started.id).status == "completed"


@pytest.mark.parametrize("record", ["", "{}", "[]", '{"url": 1}', '{"url": "file://["}'])
def test_an_environment_with_a_damaged_record_is_left_out(repo, packages, record):
    (packages / "shop-1.dist-info").mkdir()
    (packages / "shop-1.dist-info/direct_url.json").write_text(record)
    assert "neo cannot tell" in find_mismatch(repo.path, repo.path, ".venv", [])


@pytest.mark.parametrize("is_link", [False, True])
def test_a_local_node_package_must_be_a_link_to_the_code(repo, is_link):
    manifest = json.dumps({"dependencies": {"lib": "file:lib", "pad": "1"}})
    repo.write({"package.json": manifest, "lib/a.js": "", "node_modules/pad/a.js": ""})
    if is_link:
        (repo.path / "node_modules/lib").symlink_to("../lib")
    else:
        repo.write({"node_modules/lib/a.js": ""})
    reason = find_mismatch(repo.path, repo.path, "node_modules", ["package.json"])
    assert reason == "" if is_link else "a copy of your code" in reason


def test_a_run_with_its_own_setup_stays_at_its_own_path(runs, model, packages, user_settings):
    user_settings("runs: {setup: 'true'}")
    model.script(finish())
    run = runs.start_and_wait("--check", "test ! -e .venv && pwd")
    assert run.result["checks"][0]["output"] == str(runs.clone(run.id))
