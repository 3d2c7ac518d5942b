"""A run's commits are signed before they are merged or pushed, if the user signs theirs."""

import subprocess
import tempfile

import pytest

from harness.repos import Repo
from harness.runs import bash, finish

pytestmark = pytest.mark.slow

TWO_COMMITS = "for n in a b; do echo $n > $n && git add $n && git commit -qm Add\\ $n; done"


def call(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


@pytest.fixture(params=["ssh", "openpgp"])
def make_key(request, repo, home, monkeypatch):
    """Make a real key, and have the repository sign with it. Any prompt leaves `home/asked`."""
    prompt = home / "prompt"
    prompt.write_text(f"#!/bin/sh\ntouch {home}/asked\n")
    prompt.chmod(0o755)
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("SSH_ASKPASS", str(prompt))
    monkeypatch.setenv("DISPLAY", ":none")

    def make_key(passphrase=""):
        if request.param == "ssh":
            call("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key := home / "key")
            (home / "signers").write_text(f"* {(home / 'key.pub').read_text()}")
            repo.git("config", "gpg.ssh.allowedSignersFile", str(home / "signers"))
        else:
            with open(f"{keyring}/gpg-agent.conf", "w") as file:  # noqa: PTH123
                file.write(f"pinentry-program {prompt}\ns2k-count 65536\n")
            secret = ("--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase)
            call("gpg", *secret, "--quick-generate-key", key := "me@example.com", "ed25519")
        repo.git("config", "gpg.format", request.param)
        repo.git("config", "user.signingKey", str(key))
        repo.git("config", "commit.gpgSign", "yes")

    with tempfile.TemporaryDirectory() as keyring:  # A socket's path has to be short.
        monkeypatch.setenv("GNUPGHOME", keyring)
        yield make_key
        call("gpgconf", "--kill", "gpg-agent")


@pytest.mark.parametrize(("flags", "count"), [((), 2), (("--squash",), 1)])
def test_merged_commits_are_signed(runs, repo, model, neo, make_key, flags, count):
    make_key()
    model.script(bash(TWO_COMMITS), finish())
    run = runs.start_and_wait()
    assert f"{count} signed commit" in neo("runs", "merge", run.id, *flags).stdout
    assert repo.git("log", "--format=%G?", f"{run.base}..").split() == ["G"] * count
    assert repo.git("status", "--porcelain") == ""


def test_pushed_commits_are_signed_and_are_those_of_the_local_branch(
    runs, repo, model, neo, make_key, tmp_path
):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote"))
    make_key()
    model.script(bash(TWO_COMMITS), finish())
    run = runs.start_and_wait("--git-strategy", "branch", "--check", "test -f b")
    pushed = Repo(tmp_path / "remote").git("rev-parse", run.branch)
    assert run.verified and repo.git("log", "--format=%G?", f"main..{pushed}") == "G\nG"
    assert neo("runs", "merge", run.id).returncode == 0
    assert repo.git("rev-parse", "main", run.branch).split() == [pushed, pushed]
    assert not runs.clone(run.id).exists()


def test_a_locked_key_asks_nobody_and_nothing_goes_out_unsigned(
    runs, repo, model, neo, make_key, home, tmp_path
):
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote"))
    make_key("a long passphrase")
    model.script(bash(TWO_COMMITS), finish())
    run = runs.start_and_wait("--git-strategy", "branch")
    assert run.status == "failed" and "Not pushed. git could not sign" in run.error
    assert "Nothing was merged. git could not sign" in neo("runs", "merge", run.id).stderr
    assert repo.git("rev-parse", "main") == run.base and not (home / "asked").exists()
    assert Repo(tmp_path / "remote").git("branch", "--list", "neo/*") == ""


def test_a_signing_program_in_the_repository_is_not_run(runs, repo, model, neo, home):
    repo.commit("Sign", {"sign.sh": f"#!/bin/sh\ntouch {home}/ran\n"})
    (repo.path / "sign.sh").chmod(0o755)
    repo.git("config", "gpg.program", "./sign.sh")
    repo.git("config", "commit.gpgSign", "true")
    model.script(bash(TWO_COMMITS), finish())
    refused = neo("runs", "merge", runs.start_and_wait().id)
    assert "sign.sh, which the model can change" in refused.stderr and not (home / "ran").exists()
