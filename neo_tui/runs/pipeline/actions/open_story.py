"""Push one story of an epic to a branch of its own, and open its pull request."""

import asyncio
from typing import Any

from msgspec.structs import replace

from neo_tui.repo.github.pulls import open_pull
from neo_tui.repo.github.remotes import find_remote
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.clone.sync import push
from neo_tui.runs.delivery import format_pull_body, summarize_work
from neo_tui.runs.pipeline.context import PipelineContext

LAST_MERGE_KEY = "@merged"  # marks the commit of the latest merge


async def perform(context: PipelineContext, story: dict[str, Any], summary: str) -> dict[str, Any]:
    base = (context.step_store.value(LAST_MERGE_KEY) or {}).get("commit", context.spec.start.base)
    start = replace(context.spec.start, origin=base, base=base)
    if start.tip() == base:
        return {"report": "It changed nothing, so it has no pull request."}
    merges = context.spec.order.facts["merges"]
    repository, root = Repository(merges["host"], merges["name"]), start.git.folder
    branch = f"{start.branch}-{story['number']}"
    closes = story.get("issue") and f"Closes {story['issue']}"
    result = {
        "kind": "change",
        "status": "completed",
        "summary": summary,
        "steps": [],
        "checks": [],
    }
    body = "\n\n".join(filter(None, [format_pull_body(result | summarize_work(start)), closes]))

    await asyncio.to_thread(push, start, find_remote(root, repository), branch)
    pull = await asyncio.to_thread(
        open_pull, repository, branch, merges["onto"], story["title"], body
    )
    return {"number": pull.number, "report": pull.url}
