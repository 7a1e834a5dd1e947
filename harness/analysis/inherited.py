"""Marks the faults that a pull request shares with its target branch."""

from collections.abc import Container
from dataclasses import replace

from harness.analysis.errors import bound_for, comparable, is_within, same_symptom
from harness.results.run import FAILING, Benchmark, Case, Run


def with_inherited(run: Run, base: Run, broken: Container[str] = FAILING) -> Run:
    """Mark each fault that the base has too: the same error or slowdown, and not far worse.

    `broken` holds the outcomes that count as faults in the base.
    """
    failures = {case.id: case for case in base.cases if case.outcome in broken}
    tried = {case.id for case in base.cases if case.outcome != "not-run"}
    findings = [c.message for name, c in failures.items() if run.searches.is_finding(name)]

    def compared(case: Case) -> Case:
        old, error = failures.get(case.id), comparable(case.message)
        if not run.searches.is_finding(case.id):
            return _compared(case, old) if old else case
        if case.id in tried:
            return replace(case, inherited=bool(old and same_symptom(old.message, case.message)))
        alike = (message for message in findings if comparable(message) == error)
        return replace(case, inherited=any(same_symptom(m, case.message) for m in alike))

    cases = [compared(case) if case.outcome in FAILING else case for case in run.cases]
    ids = {case.id for case in cases if case.inherited}
    before = {benchmark.id: benchmark for benchmark in base.benchmarks}
    if run.request.against and not (run.request.use_baseline or base.against):
        # The base's ratios are to a baseline, and excuse no slowdown against the reference.
        before = {name: b for name, b in before.items() if b.verdict != "regression"}
    benchmarks = [
        replace(b, inherited=True) if b.id in ids or _as_bad(b, before.get(b.id)) else b
        for b in run.benchmarks
    ]
    return replace(run, base=base.id, cases=cases, benchmarks=benchmarks)


def _compared(case: Case, old: Case) -> Case:
    """The case as inherited if each of its errors is; or else with its first new error shown."""
    had = [
        (comparable(message), bound_for(message)) for message in (old.message, *old.other_errors)
    ]
    errors = [case.message, *case.other_errors]
    for message in errors:
        kind = comparable(message)
        if not any(kind == error and is_within(message, bound) for error, bound in had):
            return replace(case, message=message, other_errors=[e for e in errors if e != message])
    return replace(case, inherited=True)


def _as_bad(new: Benchmark, old: Benchmark | None) -> bool:
    if old is None or (new.verdict, new.outside) != (old.verdict, old.outside):
        return False
    if new.verdict == "regression" and new.ratio and old.ratio:
        before = {cost.name: max(cost.ratio, 1) for cost in old.costs}
        return new.ratio <= max(old.ratio, 1) * (1 + new.threshold) and all(
            cost.verdict == "pass" or cost.ratio <= before.get(cost.name, 1) * (1 + cost.threshold)
            for cost in new.costs
        )
    return new.verdict == "missing"
