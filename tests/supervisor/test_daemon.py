import asyncio
import json
import os
import plistlib
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.driver import until
from harness.repos import Repo
from harness.runs import eventually, finish, stalled
from harness.supervisor import dispatch
from harness.terminal import NEO
from neo_tui.config.layers import load_config
from neo_tui.config.paths import Project
from neo_tui.runs.store import list_runs
from neo_tui.supervisor import context, daemon
from neo_tui.supervisor.context import DaemonService
from neo_tui.supervisor.messages import read_activity
from neo_tui.supervisor.store import find_supervisor


def said(db, words):
    eventually(lambda: words in [each.text for each in read_activity(db, "default", "said")])
    eventually(lambda: not find_supervisor(db, "default").thinking_since)


@pytest.mark.fresh
def test_one_daemon_for_each_name_from_start_to_stop(daemons, neo, supervisor_model):
    assert daemons.json("supervise", "--status")["running"] is False
    assert neo("supervise", "--attach").returncode == 2
    supervisor_model.script("Got it.")
    assert "the message waits" in neo("supervise", "--message", "-", stdin="Hello").stderr

    command = [NEO, "-C", daemons.json("repos")[0]["path"], "supervise", "--detach", "--json"]
    rivals = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    (pid,) = {json.loads(each.communicate()[0])["pid"] for each in rivals}
    assert "running already" in neo("supervise", "--foreground").stderr
    said(daemons.db, "Got it.")
    assert len(supervisor_model.requests) == 1
    assert "is running, and idle" in neo("supervisor").stdout
    assert (
        "Nothing is running" not in neo("schedule", "add", "a", "--briefing", "--at", "1h").stderr
    )

    def activity(*flags):
        return [each["text"] for each in daemons.json("supervisor", "activity", *flags)]

    assert activity("--type", "message", "--since", "1h") == ["Hello"]
    assert activity("--limit", "1") == ["Got it."]
    assert activity("--until", "1h") == []
    assert neo("supervise", "--kill").stdout == "The supervisor default has stopped.\n"
    assert activity("--limit", "1") == ["Stopped. Its runs go on."]
    assert daemons.json("supervise", "--kill")["was_running"] is False
    assert pid == find_supervisor(daemons.db, "default").pid


@pytest.mark.slow
def test_a_run_outlives_a_killed_daemon_and_the_next_hears_of_it(
    daemons, neo, supervisor_model, model
):
    supervisor_model.worker = lambda _: stalled(finish("All tidy"))
    supervisor_model.script(dispatch("Tidy up"), "Started.", "Done.")
    pid = daemons.json("supervise", "--detach", "--message", "Tidy")["pid"]
    said(daemons.db, "Started.")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not find_supervisor(daemons.db, "default").is_running)
    model.release.set()
    assert daemons.wait(list_runs(daemons.db)[0].id).status == "completed"

    command = [NEO, "--plain", "supervise"]
    folder = find_supervisor(daemons.db, "default").folder
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as view:
        said(daemons.db, "Done.")
        assert "All tidy" in supervisor_model.sent
        supervisor_model.script("You are welcome.")
        print("Thanks", file=view.stdin, flush=True)
        said(daemons.db, "You are welcome.")
        neo("supervise", "--kill")
        lines = view.stdout.read()
    assert "You: Thanks" in lines
    assert "You are welcome." in lines
    assert (view.returncode, len(supervisor_model.requests), len(list_runs(daemons.db))) == (
        0,
        4,
        1,
    )


async def test_a_service_that_fails_starts_again_and_stops_no_other(idle_supervisor, monkeypatch):
    monkeypatch.setattr(context, "FIRST_DELAY", 0.01)
    starts = []

    def service(name, fails=False, sole=False):
        async def serve(_):
            starts.append(name)
            if fails and starts.count(name) < 3:
                raise KeyError("oops")
            await asyncio.Event().wait()

        return DaemonService(name, serve, sole)

    services = [service("shaky", fails=True), service("steady"), *[service("sole", sole=True)] * 2]
    serving = asyncio.create_task(daemon.serve(idle_supervisor.context, services))
    await until(lambda: starts.count("shaky") == 3)
    serving.cancel()
    await asyncio.wait([serving])
    assert (starts.count("steady"), starts.count("sole")) == (1, 1)
    faults = [each.text for each in idle_supervisor.activity("fault")]
    assert faults == ["shaky: A fault in neo: KeyError('oops')"] * 2


def test_no_repository_sets_the_supervisors_settings_even_when_trusted(repo):
    (repo.path / "neo.yaml").write_text(
        "supervisor: {daily_usd: 999, scout: true}\nweb_search: true"
    )
    config = load_config(Project.at(repo.path), trusted=lambda _: True)
    assert config.settings.web_search
    assert (config.settings.supervisor.daily_usd, config.settings.supervisor.scout) == (50, False)
    assert "is ignored" in config.problems[0]


def test_a_unit_holds_no_key_and_survives_an_awkward_folder(neo, model, tmp_path):
    folder = Repo.create(tmp_path / 'my "100%" $HOME').path
    job = plistlib.loads(neo("supervise", "--unit", "launchd", cwd=folder).stdout.encode())
    assert str(folder) in job["ProgramArguments"]
    unit = neo("supervise", "--unit", "systemd", "--name", "night", cwd=folder).stdout
    assert r'my \"100%%\" $$HOME" "supervise" "--foreground" "--name" "night"' in unit
    assert "sk-ant" not in unit + str(job)
    if shutil.which("systemd-analyze"):
        (path := tmp_path / "neo.service").write_text(unit)
        checked = subprocess.run(
            ["systemd-analyze", "verify", path], capture_output=True, text=True
        )
        assert (checked.returncode, "neo.service" in checked.stderr) == (0, False), checked.stderr


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")
def test_an_idle_minute_makes_no_request_and_uses_under_half_a_percent(
    daemons, neo, supervisor_model, model, user_settings
):
    def cpu_seconds():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    user_settings("supervisor: {scout: true}")
    neo("schedule", "add", "later", "-p", "Tidy", "--at", "2h")
    supervisor_model.script(dispatch("Tidy up"), "Started.", "Done.")
    pid = daemons.json("supervise", "--detach", "--message", "Tidy")["pid"]
    said(daemons.db, "Done.")
    requests, before = len(model.requests), cpu_seconds()
    time.sleep(60)
    print(f"{(cpu_seconds() - before) / 60:.3%} of a core")
    assert cpu_seconds() - before < 60 * 0.005
    assert len(model.requests) == requests
    assert find_supervisor(daemons.db, "default").is_running
    assert read_activity(daemons.db, "default", "fault") == []
