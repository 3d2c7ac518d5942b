import time

from neo_tui.journal import spending
from neo_tui.journal.decisions import create_decision
from neo_tui.supervisor.status import build_briefing


async def test_a_briefing_holds_only_its_own_span_and_keeps_text_as_text(idle_supervisor):
    db, context = idle_supervisor.db, idle_supervisor.context
    spending.charge(db, context.origin, "opus", 7)
    context.note("supervisor.fault", "Old news")
    since = time.time()
    assert build_briefing(db, since, time.time()).headline == "All quiet, $0.00 spent"

    spending.charge(db, context.origin, "opus", 1.5)
    spending.charge(db, context.origin, "local", None)
    for _ in range(2):
        context.warn("schedule.failed", "It *broke*")
    for number in range(12):
        create_decision(db, context.origin, f"Question {number}?")
    headline, text = build_briefing(db, since, time.time())
    assert headline == "12 decisions for you, 1 problem, $1.50 + ? spent"
    assert "- and 2 more" in text
    assert r"- It \*broke\* (2 times)" in text
    assert "Old news" not in text
