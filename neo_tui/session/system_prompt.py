"""Compose the system prompt. It is written once, when a session starts."""

import datetime
from pathlib import Path

from neo_tui.agent.messages import well_formed
from neo_tui.role.definitions import Role
from neo_tui.tools.workspace import Workspace


def system_prompt(workspace: Workspace, role: Role | None, soul: str, instructions: str) -> str:
    job = role.prompt if role else Path(__file__).with_name("system.md").read_text("utf-8")
    place = workspace.place
    facts = [
        f"Working directory: {place.cwd}",
        f"Git repository: {place.root if place.git_dir else 'none'}",
        f"Platform: {workspace.platform}",
        f"This session began on {datetime.date.today()}.",
    ]
    if instructions:
        instructions = f"The user's standing instructions follow. Later ones win.\n\n{instructions}"
    if soul:
        soul = f"The user wants you to have this character and tone.\n\n{soul}"
    parts = [job.strip(), soul, "\n".join(facts), instructions]
    return well_formed("\n\n".join(filter(None, parts)))
