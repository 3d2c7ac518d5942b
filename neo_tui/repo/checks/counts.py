"""Count the tests that a command ran, from what its test runners report."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_LINE_LENGTH = 10_000
MAX_REPORT_START = 4_096  # bytes. A JUnit report's counts are in its first element.

_NUMBERED = r"\d+\ (?:x?passed|x?failed|errors?|skipped|deselected|warnings?|todo)"
# Lines that give their counts as a number and a word, as in `3 passed`.
_SUMMARY = re.compile(
    rf"""(?:=+\ )?(?P<pytest>no\ tests\ ran|{_NUMBERED}(?:,\ \d+\ [a-z\ ]+)*)\ in\ [\d.]+s\b
    | Tests:\s+(?P<jest>(?:{_NUMBERED},\ )*\d+\ total)
    | Tests\s+(?P<vitest>no\ tests|{_NUMBERED}(?:\ \|\ \d+\ [a-z\ ]+)*\ \(\d+\))
    | (?P<mocha>\d+\ (?:passing\ \(\d+\w+\)|failing))$
    | test\ result:\ \w+\.\ (?P<cargo>\d+\ passed;\ \d+\ failed)
    | (?P<nothing>No\ tests?\ (?:files\ )?(?:found|to\ run)|Tests\ are\ skipped)""",
    re.VERBOSE,
)
_NODE = re.compile(r"[#ℹ] (pass|fail) (\d+)$")
_UNITTEST_TOTAL = re.compile(r"Ran (\d+) tests? in [\d.]+s$")
_UNITTEST_DETAILS = re.compile(r"(?:OK|FAILED|NO TESTS RAN) \((.*)\)$")
_MAVEN = re.compile(r"Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)$")
_CTEST = re.compile(r"\d+% tests passed, (\d+) tests failed out of (\d+)$")
_TAP = re.compile(r"(not )?ok \d+(?: (?!.*# *(?i:skip|todo))|$)")
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): \S+ \(")
_GO_PACKAGE = re.compile(r"(ok|\?) +\t\S+\t(.*)")
# What `pnpm -r`, Turborepo and Maven put before a runner's lines.
_PREFIX = re.compile(r"\x1b\[[\d;]*m|^\s*(?:\S+[ :]test[\w:-]*: |\[(?:INFO|WARNING|ERROR)\] )")


class Counts(NamedTuple):
    """The tests that ran. Skipped ones are in neither count."""

    passed: int
    failed: int


def count_tests(output: str) -> Counts | None:
    """Add up what the test runners in a command's output report, or return None if none does."""
    counts = Counter[str]()
    for line in output.split("\n"):
        for kind, number in _parse_line(_PREFIX.sub("", line[:MAX_LINE_LENGTH]).strip()):
            counts[kind] += number
    if counts and counts.keys() <= {"tap pass", "tap fail"}:  # Node has a summary as well.
        return Counts(counts["tap pass"], counts["tap fail"])
    # Without -v, Go names only the packages that passed.
    packages = 0 if counts["go pass"] or counts["go skip"] else counts["go packages"]
    passed = counts["pass"] + counts["go pass"] + packages
    return Counts(max(0, passed), counts["fail"] + counts["go fail"]) if counts else None


def _parse_line(line: str) -> Iterator[tuple[str, int]]:
    if found := _SUMMARY.match(line):
        yield "pass", sum(map(int, re.findall(r"(\d+) x?pass", found[0])))
        yield "fail", sum(map(int, re.findall(r"(\d+) (?:fail|error)", found[0])))
    elif found := _NODE.match(line):
        yield found[1], int(found[2])
    elif found := _UNITTEST_TOTAL.match(line):
        yield "pass", int(found[1])
    elif found := _UNITTEST_DETAILS.match(line):
        for kind, number in re.findall(r"(?:^|, )(failures|errors|skipped)=(\d+)", found[1]):
            yield "pass", -int(number)
            yield "fail", 0 if kind == "skipped" else int(number)
    elif found := _MAVEN.match(line):
        total, failures, errors, skipped = map(int, found.groups())
        yield "pass", total - failures - errors - skipped
        yield "fail", failures + errors
    elif found := _CTEST.match(line):
        yield "pass", int(found[2]) - int(found[1])
        yield "fail", int(found[1])
    elif found := _TAP.match(line):
        yield "tap fail" if found[1] else "tap pass", 1
    elif found := _GO_TEST.match(line):
        yield f"go {found[1].lower()}", 1
    elif found := _GO_PACKAGE.match(line):
        yield "go packages", int("[no test" not in found[2])


def count_gradle_tests(root: Path, since: float) -> Counts | None:
    """Count the tests in the reports that Gradle has written since a time. It prints no counts."""
    counts = Counter[str]()
    for path in root.glob("**/build/test-results/*/TEST-*.xml"):
        if path.is_file() and path.stat().st_mtime >= since:
            with path.open(errors="replace") as file:
                suite = re.search("<testsuite [^>]*", file.read(MAX_REPORT_START))
            numbers = re.findall(r'(\w+)="(\d{1,9})"', suite[0] if suite else "")
            counts.update({name: int(number) for name, number in numbers})
    failed = counts["failures"] + counts["errors"]
    return Counts(counts["tests"] - counts["skipped"] - failed, failed) if counts else None
