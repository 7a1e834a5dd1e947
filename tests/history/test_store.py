"""Which past runs a query finds."""

import os
from dataclasses import replace

import pytest

from harness.history.store import ANY_PURPOSE, History, Query, add_to_history, earlier_than
from harness.results.run import Case, DerivedStack, Request, SuiteRecord
from tests.made_up import A100, XPU, command, night, saved

SUITES = [SuiteRecord("ops", ["suites/ops"])]
RUNS = [
    night(0, [], suites=SUITES),
    night(1, [], A100, suites=SUITES, request=Request(["nightly"], keyword="sort")),
    night(2, [], replace(XPU, name="next", hardware="Max 1100"), verdict="fail"),
    night(3, [], replace(XPU, x64=True), request=Request(["nightly"], seed=7)),
    night(4, [], base="xpu-0"),
    night(5, [], request=Request(["nightly"], pull_request=True)),
]


@pytest.mark.parametrize(
    ("query", "days"),
    [
        (Query(), "3210"),
        (Query(purposes=ANY_PURPOSE), "543210"),
        (Query("cuda"), "1"),
        (Query(hardware="Max 1100"), "2"),
        (Query(stack_name="default"), "310"),
        (Query(same_stack=XPU), "0"),
        (Query(series=RUNS[0].series), "0"),
        (Query(covers=["suites/ops/test_dot.py"]), "0"),
        (Query(seed=7), "3"),
        (Query(verdict="fail"), "2"),
        (Query(since="2026-01-03"), "32"),
    ],
)
def test_each_field_narrows_the_runs_which_come_newest_first(tmp_path, query, days):
    for run in RUNS:
        saved(tmp_path, run)
    assert "".join(past.head.id[-1] for past in History(tmp_path).find(query)) == days


def test_a_resumed_run_is_not_its_own_earlier_run(tmp_path):
    _, folder = (saved(tmp_path, night(day, [], duration=5)) for day in (0, 1))
    found = History(tmp_path).find(earlier_than(night(1, [], duration=9), folder))
    assert [past.head.id for past in found] == ["xpu-0"]


def test_a_run_written_elsewhere_is_in_its_projects_history(tmp_path):
    reports = tmp_path / "reports"
    for day, project in enumerate(["mine", "other"]):
        run = night(day, [], request=Request(["nightly"], project=[project]))
        add_to_history(reports, saved(tmp_path / f"out-{day}", run))
    history = History.of(Request([], reports=str(reports), project=["mine"]))
    assert [past.head.id for past in history.find(Query())] == ["xpu-0"]


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("default", {"pull_request": True}),
        ("default+env-1", {"stacks": {"default+env-1": DerivedStack("default", env={"A": "1"})}}),
    ],
)
def test_only_routine_runs_turn_history_red(tmp_path, name, more):
    saved(tmp_path, night(0, [Case("a.py::test", "passed")]))
    request, failed = Request(["nightly"], stack=name, **more), Case("a.py::test", "failed")
    saved(tmp_path, night(1, [failed], replace(XPU, name=name), verdict="fail", request=request))
    assert command("history", tmp_path)[1].startswith("PASS, as of")


def test_history_shows_a_failure_of_a_run_that_was_killed(project):
    source = """
        import os, time
        def test_a(): assert not os.getenv("BAD")
        def test_b():
            if os.getenv("BAD"): time.sleep(600)
    """
    project.write("test_a.py", source)
    assert project.run("test_a.py").code == 0
    project.env["BAD"] = "1"
    journal, process = (
        project.root / "reports/9/journal.jsonl",
        project.start("run", "test_a.py", "--out", "reports/9"),
    )
    project.wait_for(lambda: journal.exists() and '"failed"' in journal.read_text())
    assert command("history", project.root / "reports")[1].startswith("PASS")
    process.kill()
    process.communicate()
    said = command("history", project.root / "reports")[1]
    assert said.startswith("FAIL") and "1 test failed. It was killed" in said


def test_a_huge_record_is_passed_over_without_being_read(tmp_path):
    os.truncate(saved(tmp_path, night(0, [])) / "results.json", 900 << 20)
    history = History(tmp_path)
    assert history.find(Query()) == [] and "taken to be damaged" in str(history.damaged)
