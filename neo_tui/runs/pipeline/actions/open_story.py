"""Push one story of an epic to a branch of its own, and open its pull request."""

import asyncio
from typing import Any

from msgspec.structs import replace

from neo_tui.repo.github.pulls import open_pull
from neo_tui.repo.github.remotes import remote_for
from neo_tui.repo.github.repository import Repository
from neo_tui.runs.clone.home import push
from neo_tui.runs.delivery import work_of
from neo_tui.runs.pipeline.scene import Scene
from neo_tui.runs.pull_request import body_of

MERGED = "@merged"  # marks the commit of the latest merge


async def perform(scene: Scene, story: dict[str, Any], summary: str) -> dict[str, Any]:
    base = (scene.marks.value(MERGED) or {}).get("commit", scene.brief.start.base)
    start = replace(scene.brief.start, origin=base, base=base)
    if start.tip() == base:
        return {"report": "It changed nothing, so it has no pull request."}
    merges = scene.brief.order.facts["merges"]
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
    body = "\n\n".join(filter(None, [body_of(result | work_of(start)), closes]))

    await asyncio.to_thread(push, start, remote_for(root, repository), branch)
    pull = await asyncio.to_thread(
        open_pull, repository, branch, merges["onto"], story["title"], body
    )
    return {"number": pull.number, "report": pull.url}
