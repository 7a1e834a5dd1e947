"""Sorts the new stack's outcomes by what the old stack made of the same tests."""

from dataclasses import replace

from harness.backends.changes import driver_changes, stack_changes
from harness.history.losses import find_losses, losses_since_base
from harness.history.previous import mark_new_faults
from harness.ids import own_or_lent, within
from harness.results import FAILING, Run, Upgrade
from harness.runner.inherited import mark_inherited

_BROKEN = (*FAILING, "known-failure")


def compare_with_old(run: Run, old: Run) -> list[str]:
    """Fill in `run.upgrade`, and return what leaves it in doubt."""
    recorded = bool(run.request.recorded)
    # The old run's own verdicts on timings were reached against some other reference.
    mark_inherited(run, replace(old, benchmarks=[]), _BROKEN)
    before: dict[str, str] = {case.id: case.outcome for case in old.cases}
    run.upgrade = upgrade = Upgrade(old.stack, old.id, stack_changes(old.stack, run.stack))
    unseen = _unseen_suites(run, old)
    failing = [case for case in run.cases if case.outcome in FAILING and not case.inherited]
    untold = all(c.suite in unseen and before.get(c.id, "not-run") == "not-run" for c in failing)
    slower = any(b.verdict == "regression" and b.decides for b in run.benchmarks)
    upgrade.partial = bool(old.stopped or (failing and untold and not slower))
    for case in run.cases:
        was = own_or_lent(case.id, before)
        if case.inherited:
            upgrade.already_broken.append(case.id)
        elif case.outcome in FAILING:
            unknown = was in (None, "not-run", "skipped")
            (upgrade.untried if unknown else upgrade.newly_broken).append(case.id)
        elif case.outcome == "known-failure" and was == "passed":
            upgrade.newly_known.append(case.id)
        elif case.outcome == "known-failure" and "::" not in case.id:
            passed = (name for name, outcome in before.items() if outcome == "passed")
            upgrade.newly_known += [name for name in passed if within(name, case.id)]
        elif case.outcome == "passed" and was in _BROKEN:
            upgrade.fixed.append(case.id)
    for benchmark in run.benchmarks:
        if benchmark.ratio is None and own_or_lent(benchmark.id, before) in (*_BROKEN, "skipped"):
            benchmark.advisory, benchmark.reason = True, "the old stack cannot run it"
    run.lost = losses_since_base(run, old) if recorded else find_losses(run, [old])
    run.driver_changes = driver_changes(old.stack, run.stack)
    if run.driver_changes:
        mark_new_faults(run, replace(old, benchmarks=[]))
    if not upgrade.changes:
        run.notes.append("The two stacks do not differ in anything that the harness can see.")
    return _doubts(run, old)


def _unseen_suites(run: Run, old: Run) -> set[str]:
    here = {suite.name for suite in run.suites if not suite.unavailable}
    unseen = {suite.name for suite in old.suites if suite.unavailable}
    return here & (unseen | {case.suite for case in old.cases if case.outcome == "not-run"})


def _doubts(run: Run, old: Run) -> list[str]:
    if old.stopped:
        return [f"The old stack's run stopped early: {old.stopped}"]
    doubts = []
    if old.stack.hardware != run.stack.hardware:
        doubts.append(f"The old stack ran on other hardware, {old.stack.hardware}.")
    if run.request.recorded and run.request.keyword:
        doubts.append("Under -k, a recorded run cannot show which tests have vanished.")
    return doubts + [
        f"The old stack did not run all of suite '{name}', so a lost test could go unnoticed."
        for name in sorted(_unseen_suites(run, old))
    ]
