"""What a run's agent is told: its whole task in a fresh context, and each later message once."""

from collections.abc import Collection

from neo_tui.agent.messages import Prompt, text_block, well_formed
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.brief import Brief, read_progress
from neo_tui.runs.desk import UNANSWERED
from neo_tui.runs.records import COMMAND, NOTE_KINDS, find_run, remarks_on
from neo_tui.store.database import Database

MOST_NOTES = 40


def task_of(db: Database, brief: Brief, carried_on: bool) -> Prompt:
    order, id = brief.order, brief.start.run_id
    notes = sorted(note for kind in NOTE_KINDS for note in journal.read(db, kind, run_id=id))
    # Learnings stay true, however old. The rest is overtaken.
    kept = [n for n in notes[:-MOST_NOTES] if n.type == "learning"][-MOST_NOTES:]
    answers = [d for d in list_decisions(db, id, "run.question") if d.used and d.given]
    lists = {
        "criteria": order.criteria,
        "constraints": order.constraints,
        "checks_that_neo_runs_after_finish": order.checks,
        "about_this_clone": remarks_on(db, id),
        "your_notes": [f"{note.type}: {note.text}" for note in (*kept, *notes[-MOST_NOTES:])],
        "what_the_user_answered": [f"{each.question} {each.said}" for each in answers],
    }
    sections = {
        "conversation_that_led_here": order.context,
        "goal": order.goal,
        **{name: "\n".join(f"- {item}" for item in items) for name, items in lists.items()},
        "why_your_last_finish_did_not_stand": read_progress(db, id).feedback,
    }
    parts = [f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text]
    if carried_on:
        parts.append("This work is already under way. See what is done, and go on from there.")
    return Prompt([text_block(well_formed("\n\n".join(parts)))], well_formed(order.goal))


def messages_due(db: Database, id: str, heard: Collection[str]) -> list[Prompt]:
    """Nudges, and answers that their asker never got. Each opens with a block that is its alone.

    `heard` is the text of the blocks that a session holds. So a message counts as delivered just
    when it is saved, and no crash can lose it or double it.
    """
    if (run := find_run(db, id)).agent == COMMAND:
        return []
    messages = {
        f"The user writes (message {nudge.id}):": nudge.data["words"]
        for nudge in journal.read(db, "run.nudge", run_id=run.parent_id or id)
        if nudge.run_id in (id, run.parent_id)  # One to a pipeline is for each of its agents.
    }
    messages |= {
        f"neo writes (message {entry.id}):": entry.text
        for entry in journal.read(db, "run.moved", run_id=id)
    }
    messages |= {
        f"While you were stopped, decision {each.id} was settled:": "\n".join(
            filter(None, [each.question, each.context, f"Answer: {each.said or UNANSWERED}"])
        )
        for each in list_decisions(db, id)
        if each.type in ("run.question", "run.approval")
        and each.status != "pending"
        and not each.used
    }
    return [
        Prompt([text_block(opening), text_block(text)], text)
        for opening, text in messages.items()
        if opening not in heard
    ]
