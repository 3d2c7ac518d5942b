import time

import pytest

from neo_tui.repo.checks.counts import count_gradle_tests, count_tests

OUTPUTS = {
    "pytest": ("==== 2 failed, 5 passed, 1 skipped, 1 error in 0.31s ====", (5, 3)),
    "pytest, all skipped": ("3 skipped, 2 deselected in 0.01s", (0, 0)),
    "pytest, none": ("=== no tests ran in 0.00s ===", (0, 0)),
    "unittest": ("Ran 6 tests in 0.001s\n\nFAILED (failures=1, skipped=2)", (3, 1)),
    "unittest, all skipped": ("Ran 1 test in 0.000s\n\nOK (skipped=1)", (0, 0)),
    "vitest": (" Test Files  1 passed (1)\n      Tests  1 failed | 4 passed (5)", (4, 1)),
    "vitest under pnpm": ("packages/a test:       Tests  2 passed | 1 skipped (3)", (2, 0)),
    "jest": ("Test Suites: 1 passed, 1 total\nTests:       1 skipped, 7 passed, 8 total", (7, 0)),
    "jest, none": ("No tests found, exiting with code 0", (0, 0)),
    "mocha, in colour": ("\x1b[32m  9 passing\x1b[0m (2s)\n  1 pending\n  2 failing", (9, 2)),
    "tap": ("1..4\nok 1 a\nok 2\nnot ok 3 b\nok 4 c # SKIP slow", (2, 1)),
    "ctest": ("75% tests passed, 1 tests failed out of 4", (3, 1)),
    "node": ("ok 1 - a\n# tests 3\n# pass 2\n# fail 0\n# skipped 1", (2, 0)),
    "go": ("--- PASS: TestA (0.00s)\n--- FAIL: TestB (0.00s)\nFAIL\tx\t0.1s", (1, 1)),
    "go, all skipped": ("--- SKIP: TestA (0.00s)\nPASS\nok  \tx\t0.1s", (0, 0)),
    "go, no files": ("?   \tx\t[no test files]\nok  \ty\t0.1s [no tests to run]", (0, 0)),
    "go, quiet": ("ok  \tx\t(cached)", (1, 0)),
    "cargo": (
        "test result: ok. 3 passed; 0 failed; 1 ignored\ntest result: ok. 0 passed; 0 failed;",
        (3, 0),
    ),
    "maven": (
        "[INFO] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1, Time elapsed: 0.1 s -- in A\n"
        "[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 1",
        (2, 1),
    ),
    "no runner": ("All checks passed!\n12 files in 0.3s\nAll 5 tests passed", None),
}


@pytest.mark.parametrize(("output", "counts"), OUTPUTS.values(), ids=OUTPUTS)
def test_passed_and_failed_tests_are_counted_from_the_runners_summary(output, counts):
    assert count_tests(output) == counts


def test_only_the_reports_that_gradle_has_just_written_count(tmp_path):
    report = tmp_path / "app/build/test-results/test/TEST-A.xml"
    report.parent.mkdir(parents=True)
    report.write_text('<testsuite name="A" tests="5" skipped="1" failures="1" errors="0">')
    assert count_gradle_tests(tmp_path, since=0) == (3, 1)
    assert count_gradle_tests(tmp_path, since=time.time() + 60) is None
