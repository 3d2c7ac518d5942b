import asyncio
import os
import socket
import tempfile
from pathlib import Path

import pytest

from harness.driver import until
from neo_tui.config.paths import cache_dir, config_dir
from neo_tui.config.providers import save_key
from neo_tui.safety.sandbox.bubblewrap import Bubblewrap

WRITES = ["echo x > f", "\"$PYTHON\" -c \"open('f', 'w')\"", "git commit --amend -m Changed"]


@pytest.fixture
def elsewhere():
    """A folder outside the workspace, the home and /tmp."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


async def test_a_command_writes_the_workspace_its_temp_and_its_cache(either, bash, chat, repo):
    result = await bash('echo a > a; echo b > "$TMPDIR/b"; mkdir "$PIP_CACHE_DIR"')
    assert not result.failed
    assert (await bash('cat a "$TMPDIR/b"')).text == "a\nb"
    assert repo.read("a") == "a\n"
    assert list(cache_dir().glob("packages/shop-*/pip"))
    assert chat.questions == []


async def test_a_command_writes_nowhere_else(either, bash, home, elsewhere, repo):
    (elsewhere / "kept").write_text("precious")
    (repo.path / "link").symlink_to(elsewhere)
    for command in ("touch ~/new", "touch link/new", "rm link/kept", f": > {elsewhere}/kept"):
        result = await bash(command)
        assert result.failed
        assert "Add path:" in result.text
    assert (await bash("cat link/kept")).text == "precious"
    assert not (home / "new").exists() and not (elsewhere / "new").exists()


async def test_a_command_sees_neither_neos_files_nor_credentials(either, bash, home):
    save_key("first-hush")
    for name in (".ssh/config", ".aws/credentials", ".netrc", "notes"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("open\n" if name == "notes" else "hush")
    result = await bash(
        f"for f in ~/notes ~/.ssh/* ~/.aws/* ~/.netrc {config_dir()}/*.key; do cat $f; done"
    )
    assert result.text.startswith("open")
    assert "hush" not in result.text
    assert "Add read:~/.netrc to needs" in result.text


async def test_secret_variables_reach_a_command_only_by_leave(
    bubblewrap, open_chat, act, user_settings, monkeypatch
):
    for name in ("SHOP_TOKEN", "TEST_PASSWORD"):
        monkeypatch.setenv(name, "k3Jx9Qw7Lp2Zr8Vb")
    user_settings("sandbox: {env: [TEST_PASSWORD, ANTHROPIC_API_KEY]}")
    chat = open_chat()
    command = "cat /proc/[0-9]*/environ | tr '\\0' '\\n' | cut -d= -f1 | sort -u"
    wanted = " | grep -xE 'SHOP_TOKEN|TEST_PASSWORD|ANTHROPIC_API_KEY'"
    assert (await act(chat, "bash", command=command + wanted)).text == "TEST_PASSWORD"
    chat.answers.append(0)
    outside = await act(chat, "bash", command="compgen -e" + wanted, needs=["outside"])
    assert outside.text == "SHOP_TOKEN\nTEST_PASSWORD"


async def test_secret_files_are_hidden_at_any_depth_and_from_when_they_appear(
    bubblewrap, bash, repo
):
    repo.write({".env": "hush", ".env.example": "shown\n", "a/b/plain": "shown\n"})
    await bash("true")
    repo.write({"a/b/tls.key": "hush"})
    result = await bash("for f in .env* a/b/*; do cat $f; done")
    assert result.text.count("shown") == 2
    assert "hush" not in result.text
    assert "Add read:.env to needs" in result.text


@pytest.mark.parametrize(
    "command", ["mv .env x", "ln .env x", "rm .env", "echo > .env", "mv certs node_modules"]
)
async def test_a_secret_file_stays_where_it_is(bubblewrap, bash, repo, command):
    repo.write({".env": "hush", "certs/live/tls.key": "hush"})
    assert (await bash(command)).failed
    assert repo.read(".env") == repo.read("certs/live/tls.key") == "hush"


async def test_files_move_freely_beside_a_secret(bubblewrap, bash, repo):
    repo.write({"web/.env": "hush"})
    assert not (await bash("git mv README.md web/", 0, needs=["git"])).failed


async def test_hidden_files_do_not_upset_git(bubblewrap, bash, repo, home):
    repo.commit("Add", {".npmrc": "shared\n"})
    repo.write({".env": "hush", "a": "", "a.swp": ""})
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.swp")
    assert (await bash("git add -A && git status -s", 0, needs=["git"])).text == "A  a"


async def test_a_tracked_secret_file_is_shown_only_as_git_has_it(bubblewrap, bash, repo):
    repo.commit("Add", {".env": "shared\n"})
    assert (await bash("tr a a < .env")).text == "shared"
    repo.write({".env": "hush and more\n"})
    assert (await bash("tr a a < .env")).text == "shared"


async def test_a_dependencys_certificates_stay_readable(bubblewrap, bash, repo):
    repo.write({".venv/lib/certifi/cacert.pem": "roots"})
    assert (await bash("tr a a < .venv/lib/certifi/cacert.pem")).text == "roots"


async def test_a_planted_link_uncovers_nothing(bubblewrap, bash, home):
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("hush")
    await bash("ln -s ~/.ssh .neo; mkdir a; ln -s ~/.ssh a/.git")
    assert "hush" not in (await bash("cat ~/.ssh/config; touch ~/.ssh/x", 0, needs=["git"])).text
    assert not (home / ".ssh/x").exists()


async def test_what_controls_git_and_neo_is_read_only(bubblewrap, bash, repo):
    repo.write({"neo.yaml": "{}", "sub/.neo/x": ""})
    repo.git("init", "-q", "inner")
    names = ".git/config .git/new neo.yaml sub/.neo/x inner/.git/config"
    tries = f"for f in {names}; do echo >> $f && echo wrote $f; done"
    tries += "; for f in .git neo.yaml sub inner; do mv $f gone && echo wrote $f; done"
    result = await bash(f"mount -o remount,rw,bind .git; umount .git; {tries}")
    assert "wrote" not in result.text
    assert result.text.count("Read-only file system") == 5


@pytest.mark.parametrize("name", ["neo.yaml", ".neo", "deep/er/neo.yaml", "deep/er/.git"])
async def test_a_planted_control_file_is_reported_once(either, bash, name):
    result = await bash(f"mkdir -p deep/er; touch {name}", 0)  # Landlock asks about `.git`.
    assert f"{name} appeared" in result.text and f"{name} appeared" in result.summary
    assert (await bash("true")).summary == "exit 0"


async def test_temp_goes_with_the_chat_and_no_other_chat_sees_it(either, bash, act, open_chat):
    other = open_chat()
    other.chat.runtime.approvals.gate.allow(["sandbox:landlock"])
    await act(
        other, "bash", command='mkdir "$TMPDIR/d"; echo hush > "$TMPDIR/d/f"; chmod 500 "$TMPDIR/d"'
    )
    [file] = cache_dir().glob("chats/*/tmp/d/f")
    assert "hush" not in (await bash(f'cat {file} "$TMPDIR/d/f"')).text
    await other.chat.runtime.workspace.close()
    assert not file.parent.exists()


async def test_the_temp_of_a_killed_chat_is_swept(bubblewrap, bash):
    (stale := cache_dir() / "chats/dead").mkdir(parents=True)
    os.utime(stale, (0, 0))
    await bash("true")
    assert not stale.exists()


@pytest.mark.parametrize("where", ["elsewhere", "abstract"])
async def test_the_users_sockets_are_out_of_reach(either, bash, elsewhere, where):
    address = f"{elsewhere}/agent.sock" if where == "elsewhere" else f"\0{elsewhere}"
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(address)
        agent.listen()
        program = f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})"
        result = await bash(f'"$PYTHON" -c "{program}"')
    assert "ConnectionRefusedError" in result.text or "PermissionError" in result.text


@pytest.mark.parametrize("mode", ["000", "300", "600"])
async def test_a_folder_that_a_command_made_inaccessible_is_hidden_whole(
    bubblewrap, bash, repo, mode
):
    repo.write({"app/.env": "hush", "app/main.py": "plain"})
    repo.git("add", "app/main.py")
    await bash(f"chmod {mode} app")
    result = await bash("chmod 700 app; cat app/.e* app/main.py; git status --short")
    assert "hush" not in result.text and "plain" not in result.text
    assert "A  app/main.py" in result.text  # and not deleted
    (repo.path / "app").chmod(0o700)
    result = await bash("cat app/.e* app/main.py")
    assert "hush" not in result.text and "plain" in result.text


async def test_no_command_runs_in_a_workspace_that_cannot_be_listed(bubblewrap, bash, repo):
    await bash("chmod 300 .")
    result = await bash("chmod 700 .; touch ran")
    repo.path.chmod(0o700)
    assert "chmod -R u+rX" in result.text and not (repo.path / "ran").exists()


@pytest.mark.parametrize("status", [0, 1])
async def test_a_socket_that_goes_as_a_command_starts_costs_it_nothing(
    bubblewrap, bash, elsewhere, repo, monkeypatch, status
):
    repo.write({".env": "hush"})
    address, plan = elsewhere / "brief.sock", Bubblewrap.prefix

    def plan_while_it_is_there(*arguments):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(address))
            prefix = plan(*arguments)
        address.unlink()
        assert str(address) in prefix
        return prefix

    await bash("true")
    monkeypatch.setattr(Bubblewrap, "prefix", plan_while_it_is_there)
    result = await bash(f"cat .e*; echo once >> runs; exit {status}")
    assert (repo.path / "runs").read_text() == "once\n"
    assert result.failed == status and "hush" not in result.text
    assert "Nothing is wrong" in result.text


async def test_a_command_gets_odd_variables_as_they_are(bubblewrap, bash, repo, monkeypatch):
    repo.write({".env": "hush"})
    monkeypatch.setenv("app.profile", "test")
    monkeypatch.setenv("BASH_FUNC_greet%%", "() { echo hello; }")
    assert (await bash("greet; printenv app.profile")).text.split() == ["hello", "test"]


async def test_a_socket_that_goes_while_a_command_runs_does_not_start_it_again(
    bubblewrap, bash, elsewhere, repo
):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(address := elsewhere / "brief.sock"))
        command = f"echo once >> runs; while [ -e {address} ]; do sleep 0.01; done; exit 1"
        running = asyncio.ensure_future(bash(command))
        await until((repo.path / "runs").exists)
        address.unlink()
    assert (await running).summary == "exit 1"
    assert (repo.path / "runs").read_text() == "once\n"


@pytest.mark.parametrize("command", WRITES)
async def test_a_read_only_phase_changes_nothing_and_is_told_so(either, act, chat, repo, command):
    result = await act(chat, "bash", "/plan", command=command)
    assert "This turn is read-only" in result.text
    assert chat.questions == []
    assert (repo.git("status", "-s"), repo.git("log", "--format=%s")) == ("", "Start")


async def test_a_read_only_chat_runs_programs_and_hides_secrets(either, bash, chat, repo):
    repo.write({".env": "hush"})
    chat.chat.toggle_read_only()
    result = await bash('"$PYTHON" -c "print(6 * 7)" > "$TMPDIR/a"; cat "$TMPDIR/a" .e*')
    assert result.text.startswith("42") and "hush" not in result.text
    assert chat.questions == []


async def test_a_linked_worktree_is_guarded_and_can_commit(bubblewrap, open_chat, act, repo):
    repo.git("worktree", "add", "-q", "-b", "side", str(linked := repo.path.parent / "linked"))
    chat = open_chat(folder=linked)
    assert (await act(chat, "bash", command="git log --format=%s")).text == "Start"
    chat.answers.append(0)
    command = "git commit -q --allow-empty -m Side; echo > .git"
    assert "Read-only" in (await act(chat, "bash", command=command, needs=["git"])).text
    assert repo.git("log", "-1", "--format=%s", "side") == "Side"


async def test_with_home_as_the_workspace_neos_folder_stays_hidden(
    bubblewrap, open_chat, act, home
):
    result = await act(
        open_chat(folder=home), "bash", command="touch a; ls neo; mv neo b; touch neo/c"
    )
    assert "neo.db" not in result.text
    assert [(home / name).exists() for name in ("a", "b", "neo/c")] == [True, False, False]


async def test_yolo_has_no_sandbox_and_no_questions(open_chat, act, home):
    chat = open_chat(yolo=True)
    assert not (await act(chat, "bash", command="touch ~/new .git/new")).failed
    assert (home / "new").exists() and chat.questions == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
async def test_root_under_landlock_works_in_another_users_folder(landlock, bash, repo, home):
    repo.write({"theirs/a": ""})
    os.chown(repo.path / "theirs", 65_534, 65_534)
    await bash("touch theirs/b ~/c", 0)
    assert (repo.path / "theirs/b").exists() and not (home / "c").exists()
