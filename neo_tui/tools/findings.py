"""The `findings` tool: the model reports faults, and each is checked against the real files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from neo_tui.config.wording import counted
from neo_tui.repo.anchors import anchor_at
from neo_tui.repo.hunks import lines_of
from neo_tui.role.results import SEVERITIES, Finding
from neo_tui.tools.disk import read_start
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace


class FindingsArguments(Arguments, frozen=True):
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Findings(Tool[FindingsArguments]):
    """Record the open findings of a review, replacing any earlier list. Each points at a line of
    a file as it is now. `detail` says what triggers the fault and how to fix it."""

    name = "findings"
    arguments = FindingsArguments

    workspace: Workspace
    record: Callable[[tuple[Finding, ...], tuple[str, ...]], None]  # with an anchor for each

    async def run(self, args: FindingsArguments, permit: Permit) -> Output:
        findings, problems = [], []
        for finding in args.findings:
            try:
                findings.append(await self.workspace.do(_located, self.workspace, finding))
            except ToolError as error:
                problems.append(str(error))
        if problems:
            raise ToolError("\n".join(["Nothing was recorded. Mend these and resend:", *problems]))
        findings.sort(key=lambda found: SEVERITIES.index(found.severity))
        anchors = await self.workspace.call(_anchors, self.workspace.root, findings)
        self.record(tuple(findings), anchors)
        summary = counted(len(findings), "finding")
        return Output(f"Recorded {summary}.", summary)


async def _located(workspace: Workspace, finding: Finding) -> Finding:
    """Diffs name files from the root, and the other tools from the working directory."""
    root = workspace.root
    for name in (finding.file, str(root / finding.file)):
        path = workspace.resolve(name)
        if not path.is_relative_to(root):
            continue
        if (lines := await workspace.call(_count_lines, path)) is None:
            continue
        if not 1 <= finding.line <= max(lines, 1):
            raise ToolError(f"{finding.file} has {counted(lines, 'line')}, not {finding.line}.")
        return replace(finding, file=str(path.relative_to(root)))
    raise ToolError(
        f"{finding.file} is not a file in the workspace. For deleted code, cite its caller."
    )


def _anchors(root: Path, findings: list[Finding]) -> tuple[str, ...]:
    files = {name: lines_of(read_start(root / name)[0]) for name in {f.file for f in findings}}
    return tuple(anchor_at(files[finding.file], finding.line) for finding in findings)


def _count_lines(path: Path) -> int | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return sum(1 for _ in file)
