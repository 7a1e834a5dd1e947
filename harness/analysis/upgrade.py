"""Sorts the new stack's outcomes by what the old stack made of the same tests."""

from dataclasses import replace

from harness.analysis.causes import way_of_failing
from harness.analysis.drivers import with_driver_changes
from harness.analysis.inherited import with_inherited
from harness.analysis.losses import find_losses, losses_since_base
from harness.config.searches import Searches
from harness.results.changes import stack_changes
from harness.results.run import FAILING, Case, Run, Upgrade
from harness.shared.ids import own_or_enclosing, within
from harness.util.formatting import count

_BROKEN = (*FAILING, "known-failure", "existing")


def compare_with_old(run: Run, old: Run, searches: Searches) -> Run:
    """Fill in `run.upgrade`, the lost tests and the driver's changes, from the old stack's run."""
    old = replace(old, benchmarks=[])  # their verdicts were reached against some other reference
    before: dict[str, str] = {case.id: case.outcome for case in old.cases}
    before |= {case.id: "passed" for case in old.cases if case.waiting and case.waiting.passed}
    before |= dict.fromkeys(old.clean_exits(), "passed")
    before = {case.id: "passed" for case in run.cases if case.oracle} | before
    cases = [_unexcused(case, before) if case.unreviewed else case for case in run.cases]
    run = with_inherited(replace(run, cases=cases), old, searches, _BROKEN)
    upgrade = _differences(run, old, before)
    benchmarks = [
        replace(benchmark, advisory=True, reason="the old stack cannot run it")
        if benchmark.ratio is None
        and own_or_enclosing(benchmark.id, before) in (*_BROKEN, "skipped")
        else benchmark
        for benchmark in run.benchmarks
    ]
    recorded = run.request.recorded
    lost = losses_since_base(run, old, searches) if recorded else find_losses(run, [old], searches)
    same = "The two stacks do not differ in anything that the harness can see."
    notes = run.notes if upgrade.changes else [*run.notes, same]
    run = replace(run, upgrade=upgrade, benchmarks=benchmarks, lost=lost, notes=notes)
    return with_driver_changes(run, old.stack, [old])


def _unexcused(case: Case, before: dict[str, str]) -> Case:
    """A bundled known failure excuses nothing that the old stack got right."""
    inside = (outcome for name, outcome in before.items() if within(name, case.id))
    if "passed" not in (inside if "::" not in case.id else [before.get(case.id)]):
        return case
    note = f"The harness lists this fault ({case.note}). To accept it, use `harness known add`."
    return replace(case, outcome=way_of_failing(case.message), note=note)


def _differences(run: Run, old: Run, before: dict[str, str]) -> Upgrade:
    unseen = _unseen_suites(run, old)
    failing = [case for case in run.cases if case.outcome in FAILING and not case.inherited]
    untold = all(c.suite in unseen and before.get(c.id, "not-run") == "not-run" for c in failing)
    slower = any(b.verdict == "regression" and b.decides for b in run.benchmarks)
    partial = bool(old.stopped or (failing and untold and not slower))
    upgrade = Upgrade(old.stack, old.id, stack_changes(old.stack, run.stack), partial)
    for case in run.cases:
        was = own_or_enclosing(case.id, before)
        if case.inherited:
            upgrade.already_broken.append(case.id)
        elif case.outcome in FAILING:
            unknown = was in (None, "not-run", "skipped")
            (upgrade.untried if unknown else upgrade.newly_broken).append(case.id)
        elif case.outcome == "known-failure" and was == "passed":
            upgrade.newly_known.append(case.id)
        elif case.outcome == "known-failure" and "::" not in case.id:
            passed = (name for name, outcome in before.items() if outcome == "passed")
            upgrade.newly_known.extend(name for name in passed if within(name, case.id))
        elif case.outcome == "passed" and was in _BROKEN:
            upgrade.fixed.append(case.id)
    upgrade.fixed.extend(name for name in run.clean_exits() if before.get(name) in _BROKEN)
    return upgrade


def _unseen_suites(run: Run, old: Run) -> set[str]:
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
    if old.request.role and (left := sum(bool(own_or_enclosing(n, waiting)) for n in skipped)):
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
