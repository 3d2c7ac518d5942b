"""Script the model for several agents at once, in any order and any number of times."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.runs import bash, finish
from harness.script import Json, Say, call

_ROLES = {
    "You are an architect": "architect",
    "You are a code reviewer": "reviewer",
    "You turn a rough request": "refiner",
    "You mend the faults": "fixer",
}
_CRITERIA = re.compile(r"<criteria>\n(.*?)\n</criteria>", re.S)


class StartedAgent(NamedTuple):
    agent: str
    task: str  # its first message


Script = Callable[[str], Sequence[Say]]  # from an agent's task to all its replies


class ScriptedAgents:
    """Answer each request from the script of the agent whose system prompt it has."""

    def __init__(self, **scripts: Script) -> None:
        self.scripts = scripts
        self.turns: list[StartedAgent] = []  # each agent that began, in order

    def __call__(self, request: Json) -> Say:
        system = str(request["system"])
        agent = next((name for words, name in _ROLES.items() if words in system), "developer")
        task = "\n".join(block.get("text", "") for block in request["messages"][0]["content"])
        said = sum(message["role"] == "assistant" for message in request["messages"])
        if not said:
            self.turns.append(StartedAgent(agent, task))
        lines = self.scripts[agent](task)
        line = lines[min(said, len(lines) - 1)]
        if agent == "developer" and line is lines[-1] and (criteria := _CRITERIA.search(task)):
            texts = [each.removeprefix("- ") for each in criteria[1].splitlines()]
            done = [{"text": text, "status": "done"} for text in texts]
            return Say(call("workflow", items=done), *line.blocks, usage=line.usage)
        return line

    @property
    def agents(self) -> list[str]:
        return [turn.agent for turn in self.turns]


def plan(*tasks: Json, action: str | None = None, **more: object) -> list[Say]:
    action = action or ("decompose" if tasks else "proceed")
    return [Say(call("finish", action=action, summary="The design", tasks=tasks, **more))]


def task(id: str, *depends_on: str) -> Json:
    return {
        "id": id,
        "title": f"Write {id}",
        "description": f"Make {id}.txt",
        "depends_on": depends_on,
        "criteria": [f"{id}.txt is there"],
    }


def commit(name: str) -> list[Say]:
    return [bash(f"echo {name} >> {name}.txt && git add . && git commit -qm {name}"), finish(name)]


def build(task: str) -> list[Say]:
    """Return the script of a developer who commits the file that a planned task asks for."""
    return commit(re.findall(r"own developer: Write (\w+)", task)[0])


def review(*findings: tuple[str, str], file: str = "README.md") -> list[Say]:
    """Return a reviewer's script. Each finding is a severity and a title."""
    found = [
        {"severity": severity, "file": file, "line": 1, "title": title, "detail": f"About {title}"}
        for severity, title in findings
    ]
    judged = call("findings", findings=found, verdict="approve")
    calls = call("changes"), judged, call("finish", summary="Reviewed")
    return [Say(each) for each in calls]
