"""Marks the faults that a pull request shares with its target branch."""

from collections.abc import Container

from harness.ids import is_finding
from harness.results import FAILING, Benchmark, Run
from harness.signature import signature


def mark_inherited(run: Run, base: Run, broken: Container[str] = FAILING) -> None:
    """A fault is inherited if the base has it too: the same error, or no greater a slowdown.

    `broken` holds the outcomes that are faults in the base.
    """
    run.base = base.id
    errors = {case.id: signature(case.message) for case in base.cases if case.outcome in broken}
    tried = {case.id for case in base.cases if case.outcome != "not-run"}
    kinds = {error for name, error in errors.items() if is_finding(name)}
    for case in run.cases:
        if case.outcome not in FAILING:
            case.inherited = False
        elif not is_finding(case.id):
            case.inherited = errors.get(case.id) == signature(case.message)
        elif case.id in tried:
            case.inherited = _symptom(errors.get(case.id, "")) == _symptom(signature(case.message))
        else:
            case.inherited = signature(case.message) in kinds
    cases = {case.id for case in run.cases if case.inherited}
    before = {benchmark.id: benchmark for benchmark in base.benchmarks}
    for benchmark in run.benchmarks:
        old = before.get(benchmark.id)
        benchmark.inherited = benchmark.id in cases or (old is not None and _as_bad(benchmark, old))


def _symptom(error: str) -> str:
    """Of a generated program, which each stack may shrink to another operation."""
    return error.partition(" in ")[0]


def _as_bad(new: Benchmark, old: Benchmark) -> bool:
    if new.verdict != old.verdict:
        return False
    if new.verdict == "regression" and new.ratio and old.ratio:
        before = {cost.name: max(cost.ratio, 1) for cost in old.costs}
        return new.ratio <= max(old.ratio, 1) * (1 + new.threshold) and all(
            cost.verdict == "pass" or cost.ratio <= before.get(cost.name, 1) * (1 + cost.threshold)
            for cost in new.costs
        )
    return new.verdict == "missing"
