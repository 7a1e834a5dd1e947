"""The estimates of the progress line and of `--dry-run`."""

from contextlib import closing

from harness.config.loading import load_config
from harness.results import records
from harness.results.records import Attempt, Measure, Stage
from harness.results.run import Case, Request, SuiteRecord
from harness.runner.journal import Journal
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Measurement, Timing
from harness.workflows.inputs import read_inputs
from harness.workflows.time_left import ProgressEstimate, describe_estimate
from tests.made_up import night, saved

STACK = Fingerprint("default", "cpu")
SUITE = SuiteRecord("ops", ["suites/ops"])
A, B, TIMED = (f"suites/ops/t.py::{name}" for name in ("a", "b", "timed"))


def inputs_of(folder, *targets, **more):
    return read_inputs(load_config(folder=folder), Request(list(targets), cwd=str(folder), **more))


def test_it_counts_the_tests_at_this_runs_pace_and_then_the_first_timings(tmp_path, monkeypatch):
    monkeypatch.setattr(ProgressEstimate, "_overhead", lambda *_: 1.0)
    cases = [Case(A, "passed", 50), Case(B, "passed", 100)]
    saved(tmp_path / "reports", night(0, cases, STACK, suites=[SUITE]))
    with closing(Journal(tmp_path / "reports" / "2")) as journal:
        standing = ProgressEstimate(inputs_of(tmp_path, "ops", budget=50), journal)
        journal.add(records.StackProbed("stack", STACK))
        journal.add(records.AllStaged([SUITE], {"ops": "."}, []))
        journal.add(records.CasesFound("ops", [(A, "test"), (B, "test")]))
        journal.add(Attempt(A, "passed", 1, Stage.FIRST, duration=100))
        assert 180 < standing.seconds_left() <= 200
        journal.add(Attempt(B, "passed", 1, Stage.FIRST))
        journal.add(records.CasesFound("ops", [(TIMED, "benchmark")]))
        journal.add(records.BaselineOpened("r", {TIMED: ""}, False, False))
        sample = Attempt(TIMED, "passed", 2, Stage.FIRST, timing=Timing(Measurement(1.0, 1.0), {}))
        journal.add(sample)
        journal.add(records.TimeSpent(420, False, Measure.STORED_TIMINGS, [TIMED]))
        assert standing.describe().endswith("1 timing, about 14 min 0 s left")
        for _ in range(2):
            journal.add(sample)
        assert standing.describe().endswith("up to 50 s more to settle the timings")


def test_tests_outside_a_sample_are_not_counted_as_ahead(tmp_path):
    (tmp_path / "harness.toml").write_text('tiers.t = {suites = ["ops"], sample.ops = 1}')
    with closing(Journal(tmp_path / "run")) as journal:
        journal.add(records.StackProbed("stack", STACK))
        journal.add(records.AllStaged([SUITE], {"ops": "."}, []))
        journal.add(records.CasesFound("ops", [(A, "test"), (B, "test")]))
        assert "0 done of 1 found" in ProgressEstimate(inputs_of(tmp_path, "t"), journal).describe()


def test_a_dry_run_estimates_a_first_run_and_the_nights_that_a_limit_makes(tmp_path):
    assert "about 13 h" in describe_estimate(inputs_of(tmp_path, "jax-ut"))
    assert "so 2 runs or more" in describe_estimate(inputs_of(tmp_path, "jax-ut", max_time=28800))
    (tmp_path / "test_a.py").write_text("def test_a(): pass\n" * 40)
    own = inputs_of(tmp_path, "test_a.py")
    assert "about 24 s (a guess" in describe_estimate(own)
    saved(tmp_path / "reports", night(0, [], STACK, request=own.request, duration=77))
    assert "about 77 s (as run cpu-0 did)" in describe_estimate(own)
