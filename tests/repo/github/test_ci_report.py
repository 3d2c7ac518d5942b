from neo_tui.repo.github.checks import build_ci_report, excerpt_log
from neo_tui.repo.github.repository import Repository


def job_log(*failing):
    lines = [
        "##[group]Run pip install .",
        "Collecting error-handling",
        "ERROR: a mirror is slow, trying another",
        "##[group]Run pytest",
        "##[endgroup]",
        *failing,
        "##[error]Process completed with exit code 1.",
        "Post job cleanup.",
    ]
    return "".join(f"2026-01-05T10:00:00.1234567Z {line}\r\n" for line in lines)


def test_an_error_deep_in_a_long_log_is_kept_with_its_step_and_its_end():
    noise = [f"test_{number} PASSED" for number in range(20_000)]
    failure = ["def test_total():", "\x1b[31mE   assert 3 == 4\x1b[0m", "\x1b]0;title\x07"]
    lines = excerpt_log(job_log(*noise, *failure, *noise, "10%\r100%", "x" * 99_999)).split("\n")

    assert lines[:2] == ["Run pytest", "[… 19,998 more]"]
    assert lines[5:8] == ["def test_total():", "E   assert 3 == 4", "␛]0;title␇"]
    assert lines[-3:] == ["100%", "x" * 300, "##[error]Process completed with exit code 1."]
    assert len(lines) < 50


def test_a_log_with_no_marks_gives_its_end():
    assert excerpt_log("") == ""
    assert excerpt_log("\n".join(map(str, range(100)))).startswith("0\n[… 69 more]\n70\n")


def test_the_report_repeats_nothing_and_survives_an_expired_log(repo, hosted):
    base, head = hosted.tip(), repo.commit("Add a cart")
    for name in ("test (3.11)", "test (3.12)"):
        hosted.check(head, name, "failure", job_log("E   assert 3 == 4", "```"))
    hosted.check(head, "build", "cancelled")
    hosted.check(head, "docs", "success")
    hosted.status(head, "cover*age", "failure", "Down by 2%")

    report = build_ci_report(repo.path, Repository("github.test", "acme/shop"), head, base)

    assert f"At {head[:12]}: 4 failed, 1 passed." in report
    assert "### cover\\*age: failure\n\n```\nDown by 2%" in report
    assert report.count("````\nRun pytest\nE   assert 3 == 4") == 1
    assert report.index("The same as test (3.11).") < report.index("Its log has expired")
    assert report.endswith(f"```\n{head[:7]} Add a cart\n```")
