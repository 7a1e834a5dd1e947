"""An upgrade's answer, from made-up records of its two stacks."""

from dataclasses import replace

import pytest

from harness.analysis.upgrade import compare_with_old, upgrade_gaps
from harness.analysis.verdict import with_verdict
from harness.gate.baseline import Baseline, BaselineEntry, Recording, timings_before
from harness.history.last_results import last_good_run
from harness.history.store import History
from harness.results.run import Benchmark, Case, Request, SuiteRecord
from tests.made_up import SEARCH, XPU, night, saved, timed

NEW = replace(XPU, driver={"level-zero": "1.4"})
FINE = Case("t.py::fine", "passed", suite="s")


def answer(old, new, keyword="", **of_old):
    request = Request(["weekly"], role="upgrade", recorded="old", strict=True, keyword=keyword)
    run = night(1, [FINE, *new], NEW, request=request, suites=[SuiteRecord("s")])
    old = night(0, [FINE, *old], **of_old)
    return with_verdict(compare_with_old(run, old), upgrade_gaps(run, old))


def test_a_file_that_becomes_a_known_failure_lists_its_tests():
    run = answer([Case("u.py::x", "passed")], [Case("u.py", "known-failure")])
    assert run.upgrade.newly_known == ["u.py::x"]


def test_a_failure_that_was_known_is_already_broken():
    case = Case("t.py::a", "failed", message="ValueError: no")
    assert answer([replace(case, outcome="known-failure")], [case]).verdict == "pass"


def test_a_suite_that_the_old_stack_never_ran_rejects_nothing():
    failure = Case("t.py::a", "failed", suite="s")
    assert answer([], [failure]).verdict == "fail"
    assert answer([], [failure], suites=[SuiteRecord("s", unavailable="no")]).verdict == "undecided"


def test_a_file_that_the_old_stack_cannot_import_is_fixed_and_not_gated():
    new = [Case("u.py::b", "passed"), Benchmark("u.py::b", "inconclusive")]
    run = answer([Case("u.py", "failed")], new)
    assert (run.verdict, run.upgrade.fixed) == ("pass", ["u.py::b"])


def test_a_keyword_cannot_clear_an_upgrade_from_a_recorded_run():
    assert answer([], [], keyword="fine").verdict == "undecided"


def test_a_baseline_from_after_the_upgrade_is_not_taken_for_the_old_stack():
    for date, used in [("2025-12-01", True), ("2026-02-01", False)]:
        references = {"b": BaselineEntry("r", timed("b", 1, 1, 1).samples)}
        stored = Baseline(1, {"r": Recording(date, "", NEW)}, references)
        assert bool(timings_before(night(0, []), stored, NEW).benchmarks) == used


def test_the_last_good_run_is_of_this_stack_before_the_upgrade(tmp_path):
    for day, stack in enumerate([XPU, XPU, NEW, replace(XPU, name="next")]):
        saved(tmp_path, night(day, [], stack))
    assert last_good_run(History(tmp_path), [], NEW).folder.name == "xpu-1"


def finding(seed, kind):
    message = f"RuntimeError: Generated program: {kind}.\n1 of 8 elements are wrong."
    return Case(f"{SEARCH}::test_seed[v2-{seed}]", "failed" if kind else "passed", message=message)


@pytest.mark.parametrize(
    ("old", "sorted_as"),
    [
        ([finding(1, "wrong value in dot")], "already_broken"),
        ([finding(1, "crash in sum")], "newly_broken"),
        ([finding(1, ""), finding(2, "wrong value in sum")], "newly_broken"),
        ([finding(2, "wrong value in sum")], "already_broken"),
        ([finding(2, "wrong value in dot")], "untried"),
    ],
)
def test_a_generated_program_goes_by_its_own_past_or_else_by_its_kind(old, sorted_as):
    new = finding(1, "wrong value in sum")
    assert getattr(answer(old, [new]).upgrade, sorted_as) == [new.id]
