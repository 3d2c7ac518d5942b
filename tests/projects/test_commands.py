"""Ordinary commands on real projects: in a chat, in a read-only turn and in a run."""

import pytest

from harness.projects.cells import Cell, CommandPlayer, Outcome, classify
from harness.projects.ecosystems import Command
from harness.projects.registry import NPM, TOKEN
from harness.runs import eventually, finish
from harness.script import Say
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.store import LIVE
from neo_tui.safety.rules import LANDLOCK_RULE

pytestmark = pytest.mark.timeout(1800)


def agree(player, question, options):
    """Return the number of the widest answer that saves no rule, and note the question."""
    if not any(LANDLOCK_RULE in option for option in options):  # That one is about no command.
        player.questions.append(f"Asked: {question}")
    if "read and change" in question:  # Or later commands would pass by this one's answer.
        return 0
    return next(
        (n for n, text in enumerate(options) if text.endswith(("this chat", "this run"))), 0
    )


def changed(before, after):
    return sorted({name for name, _ in before.items() ^ after.items()})


@pytest.fixture
def play_in_chat(open_chat, model):
    async def play(prompt, player):
        async def answer(question):
            return agree(player, f"{question.title} {question.note}", question.options)

        model.otherwise, driver = player, open_chat()
        driver.answer = answer
        await driver.say(prompt)
        await driver.chat.close()
        return player.cells

    return play


@pytest.fixture
def play_in_run(runs, model):
    def play(player):
        def has_ended():
            for decision in list_decisions(runs.db, pending=True):
                labels = [option.label for option in decision.options]
                number = agree(player, f"{decision.question} {decision.context}", labels)
                runs.json("decision", "answer", decision.id, str(number + 1))
            return runs.get(id).status not in LIVE

        model.otherwise = player
        id = runs.start()
        eventually(has_ended, 1500)
        return runs.json("runs", id)

    return play


@pytest.fixture
def judge(counts, backend, person, model):
    """Add cells to the table, and fail on those that miss the goal."""

    def judge(cells):
        counts.update(cell.outcome for cell in cells)
        for cell in cells:
            print(f"{cell.outcome.value}: {cell.command}")
        misses = {Outcome.FAILS, Outcome.TRUE_HINT} if backend == "bubblewrap" else {Outcome.FAILS}
        if missed := [cell for cell in cells if cell.outcome in misses]:
            texts = (f"$ {cell.command}\n({cell.outcome.value})\n{cell.output}" for cell in missed)
            pytest.fail("\n\n".join(texts), pytrace=False)
        assert [url for url in person.registry.requested if ".test" not in url] == []
        assert TOKEN not in str(model.requests)

    return judge


async def test_commands_work_in_a_chat_and_change_only_the_checkout(
    person, backend, play_in_chat, judge
):
    project = [person.checkout.path, *person.home.glob(".cache/pypoetry/virtualenvs/shop-*")]
    commands, before = person.ecosystem.commands, person.fingerprints(*project)
    cells = await play_in_chat("Try the commands", player := CommandPlayer(commands, Say("Done")))
    judge(cells)
    assert len(cells) == len(commands)
    assert "no conflict markers" in cells[-1].output  # The commit ran the person's hook.
    granted = tuple(need.removeprefix("path:~/") for need in player.granted)
    names = changed(before, person.fingerprints(*project))
    assert [name for name in names if not name.startswith(granted)] == []
    person.run(f"{person.ecosystem.install} && {person.ecosystem.test.text}")


async def test_commands_work_in_a_read_only_turn_and_change_nothing(
    person, backend, play_in_chat, judge
):
    commands = [command for command in person.ecosystem.commands if not command.edits]
    before = person.fingerprints()
    cells = await play_in_chat("/plan", CommandPlayer(commands, Say("Done"), read_only=True))
    judge(cells)
    assert len(cells) == len(commands)
    assert changed(before, person.fingerprints()) == []


def test_a_run_with_no_settings_ends_verified_and_changes_nothing_of_the_persons(
    person, backend, play_in_run, judge
):
    git = person.checkout.path / ".git"  # which gets the run's branch
    before, player = person.fingerprints(git), CommandPlayer(person.ecosystem.commands, finish())
    run = play_in_run(player)
    questions = [*(player.first_questions or []), *player.take_questions()]
    outcome = classify(run.get("verified"), questions)
    judge([*player.cells, Cell("the run's set-up and checks", outcome, f"{questions}\n{run}")])
    assert changed(before, person.fingerprints(git)) == []
    assert person.checkout.git("status", "--porcelain") == ""


async def test_a_private_package_needs_one_answer_and_never_comes_from_the_public_registry(
    person, backend, play_in_chat
):
    add = {"npm": "npm install", "pnpm": "pnpm add -w"}.get(person.ecosystem.name)
    if not add:
        pytest.skip("only the npm registry has a private one beside it")
    command = Command(f"{add} @acme/ledger && node -p 'require(\"@acme/ledger\").owner'", "acme")
    [cell] = await play_in_chat("Add the ledger", CommandPlayer([command], Say("Done")))
    assert cell.outcome is Outcome.TRUE_HINT, cell.output
    assert f"{NPM}/@acme/ledger" not in person.registry.requested
