"""A supervisor's cap holds for every request of its runs, whichever process sends it."""

import asyncio
from contextlib import closing

import pytest

from harness.agents import ScriptedAgents, build, plan, review, task
from harness.driver import until
from harness.runs import finish
from harness.script import Say
from harness.supervisor import dispatch
from neo_tui.agent.messages import Usage
from neo_tui.config.settings import BudgetSettings, Settings
from neo_tui.journal import spending
from neo_tui.journal.decisions import list_decisions
from neo_tui.journal.entries import Origin
from neo_tui.journal.ledger import Ledger
from neo_tui.providers.registry import ProviderRegistry
from neo_tui.runs import control
from neo_tui.runs.order import Order
from neo_tui.runs.store import find_run
from neo_tui.session.budget import Budget
from neo_tui.store.database import run_in_db_thread

CHOSEN = Order("developer", "One", meta={"chosen": True})


def costly(answer, tokens=15_000):
    """Each reply is long, as far as its request allows."""

    def reply(request):
        say = answer(request)
        return Say(*say.blocks, usage={"output_tokens": min(tokens, request["max_tokens"])})

    return reply


async def ended(supervisor, id):
    await until(lambda: find_run(supervisor.db, id).status in ("completed", "failed"), 120)
    return find_run(supervisor.db, id)


@pytest.mark.slow
async def test_the_steps_of_a_pipeline_stop_at_the_cap_together(
    supervisor, supervisor_model, user_settings
):
    user_settings("{supervisor: {daily_usd: 3}, budget: {run_usd: 2}}")
    tasks = [task(name) for name in "abcde"]
    scripted_agents = ScriptedAgents(
        architect=lambda _: plan(*tasks), developer=build, reviewer=lambda _: review()
    )
    supervisor_model.worker = costly(scripted_agents)
    supervisor_model.script(dispatch("Build it", "feature"), "Started.")
    supervisor.tell("Build it")
    await until(lambda: list_decisions(supervisor.db, pending=True), 120)
    decision = list_decisions(supervisor.db, pending=True)[0]
    assert "`supervisor.daily_usd`" in decision.context + decision.question
    assert 2.5 < spending.total_cost(supervisor.db).usd <= 2.7
    assert supervisor.context.daily_budget().spent_usd == pytest.approx(
        spending.total_cost(supervisor.db).usd
    )

    supervisor_model.worker = scripted_agents
    control.answer(supervisor.db, decision.id, decision.options[0].key)
    await until(lambda: supervisor.context.daily_budget().cap_usd == 7)
    stopped_at = spending.total_cost(supervisor.db).requests
    await until(lambda: spending.total_cost(supervisor.db).requests > stopped_at, 120)


@pytest.mark.slow
async def test_a_request_waits_while_another_process_holds_the_rest(idle_supervisor, user_settings):
    user_settings("supervisor: {daily_usd: 1}")
    run, _ = await idle_supervisor.context.dispatch(idle_supervisor.project, CHOSEN)
    await ended(idle_supervisor, run.id)
    origin, waited = Origin(run.repository_id, None, "developer", run.id), asyncio.Event()
    model = ProviderRegistry(Settings()).model("opus")
    ledgers = [
        Ledger(db, BudgetSettings()) for db in (idle_supervisor.db, idle_supervisor.context.db)
    ]
    with closing(ledgers[0]), closing(ledgers[1]):
        holder, other = (Budget(ledger, None) for ledger in ledgers)
        first = await holder.reserve(origin, model, 1_000, waited.set)
        second = asyncio.create_task(other.reserve(origin, model, 1_000, waited.set))
        await asyncio.wait_for(waited.wait(), 30)
        holder.settle(first, Usage(output=1), 0.5)
        assert first.usd <= 0.9 and (await second).usd <= 0.4


@pytest.mark.slow
async def test_a_removed_run_still_counts(idle_supervisor, supervisor_model):
    supervisor_model.worker = costly(lambda _: finish())
    run, _ = await idle_supervisor.context.dispatch(idle_supervisor.project, CHOSEN)
    cost = (await ended(idle_supervisor, run.id)).cost_usd
    await run_in_db_thread(lambda db: control.remove(db, run.id))
    assert idle_supervisor.context.daily_budget().spent_usd == pytest.approx(cost) and cost > 0.1


@pytest.mark.parametrize("meta", [{"schedule": "nightly"}, {"chosen": True, "past_cap": True}])
async def test_a_run_that_the_person_ordered_is_not_held(idle_supervisor, user_settings, meta):
    user_settings("supervisor: {daily_usd: 0}")
    order = Order("developer", "One", meta=meta)
    run, _ = await idle_supervisor.context.dispatch(idle_supervisor.project, order)
    assert (await ended(idle_supervisor, run.id)).status == "completed"
