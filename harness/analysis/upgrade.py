"""Sorts the new stack's outcomes by what the old stack made of the same tests."""

from collections.abc import Mapping
from dataclasses import replace

from harness.analysis.diff import BROKEN, UNTRIED, Diff, diff
from harness.analysis.inherited import with_inherited
from harness.analysis.losses import find_losses, losses_since_base
from harness.results.changes import driver_changes, stack_changes
from harness.results.run import FAILING, Case, Run, Upgrade
from harness.shared.ids import own_or_enclosing, within
from harness.util.formatting import count


def compare_with_old(run: Run, old: Run) -> Run:
    """Fill in `run.upgrade`, the lost tests and the driver's changes, from the old stack's run."""
    old = replace(old, benchmarks=[])  # their verdicts were reached against some other reference
    # A case whose outputs were compared has just passed on the old stack.
    compared = {case.id: "passed" for case in run.cases if case.oracle}
    before = {**compared, **diff(old, run).old}
    cases = [_unexcused(case, before) if case.unreviewed else case for case in run.cases]
    run = with_inherited(replace(run, cases=cases), old, BROKEN)
    found = replace(diff(old, run), old=before)
    upgrade = _upgrade(run, old, found)
    benchmarks = [
        replace(benchmark, advisory=True, reason="the old stack cannot run it")
        if benchmark.ratio is None and found.was(benchmark.id) in (*BROKEN, "skipped")
        else benchmark
        for benchmark in run.benchmarks
    ]
    recorded = run.request.recorded
    lost = losses_since_base(run, old) if recorded else find_losses(run, [old])
    same = "The two stacks do not differ in anything that the harness can see."
    notes = run.notes if upgrade.changes else [*run.notes, same]
    if drivers := driver_changes(old.stack, run.stack):
        run = replace(run, driver_changes=drivers, new_faults=found.new_faults)
    return replace(run, upgrade=upgrade, benchmarks=benchmarks, lost=lost, notes=notes)


def _unexcused(case: Case, before: dict[str, str]) -> Case:
    """Turn a bundled known failure back into a failure, if the old stack passed the test."""
    if not _passes_within(case.id, before):
        return case
    note = f"The harness lists this fault ({case.note}). To accept it, use `harness known add`."
    outcome = case.way_of_failing if case.way_of_failing in FAILING else "failed"
    return replace(case, outcome=outcome, underlying=None, note=note)


def _passes_within(case_id: str, outcomes: Mapping[str, str]) -> list[str]:
    """The test if it passed; or for a file or folder, its tests that did."""
    names = [case_id] if "::" in case_id else [name for name in outcomes if within(name, case_id)]
    return [name for name in names if outcomes.get(name) == "passed"]


def _upgrade(run: Run, old: Run, found: Diff) -> Upgrade:
    unseen = _unseen_suites(run, old)
    failing = [case for case in run.cases if case.outcome in FAILING and not case.inherited]
    # The old run says nothing of any failure, so none is known to be new.
    untold = all(c.suite in unseen and found.old.get(c.id) in (None, "not-run") for c in failing)
    slower = any(b.verdict == "regression" and b.decides for b in run.benchmarks)
    known = (case.id for case in run.cases if case.outcome == "known-failure")
    return Upgrade(
        old.stack,
        old.id,
        run.against_changes or stack_changes(old.stack, run.stack),
        partial=bool(old.stopped or (failing and untold and not slower)),
        newly_broken=[case.id for case in failing if found.was(case.id) not in UNTRIED],
        untried=[case.id for case in failing if found.was(case.id) in UNTRIED],
        already_broken=[case.id for case in run.cases if case.inherited],
        newly_known=[name for case in known for name in _passes_within(case, found.old)],
        fixed=found.changed(BROKEN, ["passed"]),
    )


def _unseen_suites(run: Run, old: Run) -> set[str]:
    """The new run's suites that the old stack could not stage, or did not finish."""
    here = {suite.name for suite in run.suites if not suite.unavailable}
    unseen = {suite.name for suite in old.suites if suite.unavailable}
    cut = {case.suite for case in old.cases if case.outcome == "not-run" and not case.waiting}
    return here & (unseen | cut)


def upgrade_gaps(run: Run, old: Run) -> list[str]:
    """A sentence for each reason why the old stack's run cannot settle the upgrade."""
    if old.stopped:
        return [f"The old stack's run stopped early: {old.stopped}"]
    doubts = []
    skipped = {case.id for case in run.cases if case.outcome == "skipped"}
    waiting = dict.fromkeys((c.id for c in old.cases if c.waiting and not c.waiting.date), True)
    if old.purpose == "old stack" and (
        left := sum(bool(own_or_enclosing(n, waiting)) for n in skipped)
    ):
        doubts.append(
            f"The old stack had no time for {count(left, 'test')} that the new one skips."
        )
    if old.stack.hardware != run.stack.hardware:
        doubts.append(f"The old stack ran on other hardware, {old.stack.hardware}.")
    if run.request.recorded and run.request.filters:
        doubts.append("Under -k or -m, a recorded run cannot show which tests have vanished.")
    return doubts + [
        f"The old stack did not run all of suite '{name}', so a lost test could go unnoticed."
        for name in sorted(_unseen_suites(run, old))
    ]
