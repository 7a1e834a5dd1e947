"""Compares two result sets, A and B: timing ratios, differing outcomes, and a verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean

from harness.analysis.diff import ABSENT, UNTRIED, Diff
from harness.analysis.result_sets import BenchmarkTimes, ResultSet, without_size
from harness.backends import backend_of
from harness.gate.comparisons import Limits
from harness.gate.estimator import interval_between
from harness.gate.past import one_sitting
from harness.gate.rules import Gate
from harness.gate.statistics import LOOKS, result_of, typical
from harness.results.records import Measure
from harness.results.run import FAILING, Benchmark, Verdict
from harness.shared.fingerprint import Fingerprint
from harness.util.formatting import count

_GOOD = ("passed", "flaky")


@dataclass
class Comparison:
    a: ResultSet
    b: ResultSet
    gated: bool
    """Whether backend, hardware and model size are the same, so that B gets a verdict."""
    caveats: list[str]
    benchmarks: list[Benchmark] = field(default_factory=list)
    """B's, with A as the reference."""
    undersampled: int = 0
    """How many of them have too few processes for an interval."""
    timed_only: tuple[list[str], list[str]] = field(default_factory=lambda: ([], []))
    passed_only: tuple[dict[str, str], dict[str, str]] = field(default_factory=lambda: ({}, {}))
    """For A and for B, the tests that pass only there, with their outcome on the other side."""
    untried: list[str] = field(default_factory=list)
    """The tests that fail on B, and that A skipped or lacks."""

    def mean(self) -> tuple[float, float | None, float | None]:
        """The geometric means of the ratios and of their bounds, whose errors are correlated."""
        ratio, low, high = (
            math.exp(fmean(map(math.log, values))) if all(values) else None
            for values in zip(*((b.ratio, b.low, b.high) for b in self.benchmarks), strict=True)
        )
        assert ratio
        return ratio, low, high

    def verdict(self) -> tuple[Verdict | None, list[str]]:
        """The verdict on B and its reasons. The verdict is None if the comparison is not gated."""
        if not (self.benchmarks or self.a.outcomes.keys() & self.b.outcomes.keys()):
            return "undecided", ["The two sides have nothing in common."]
        if not self.gated:
            return None, []
        verdicts = [benchmark.verdict for benchmark in self.benchmarks if benchmark.decides]
        broken = sum(outcome in FAILING for outcome in self.passed_only[0].values())
        known = sum(outcome == "known-failure" for outcome in self.passed_only[0].values())
        faults = _sentences(
            (broken, "test", "passed on A and failed on B"),
            (len(self.untried), "test", "failed on B and did not run on A"),
            (verdicts.count("regression"), "benchmark", "regressed"),
        )
        doubts = _sentences(
            (verdicts.count("inconclusive"), "timing", "stayed inconclusive"),
            (len(self.timed_only[0]), "benchmark", "of A went missing on B"),
            (len(self.passed_only[0]) - broken - known, "test", "passed on A and did not run on B"),
            (self.a.stopped + self.b.stopped, "side", "stopped early"),
        )
        return "fail" if faults else "undecided" if doubts else "pass", faults + doubts


def _sentences(*facts: tuple[int, str, str]) -> list[str]:
    return [f"{count(number, noun)} {what}." for number, noun, what in facts if number]


def compare(a: ResultSet, b: ResultSet, gate: Gate) -> Comparison:
    """Compare B with A. If model sizes differ, ids are matched without the size."""
    resized = a.size != b.size
    same_machine = (a.stack.backend, a.stack.hardware) == (b.stack.backend, b.stack.hardware)
    found = Comparison(a, b, same_machine and not resized, list(unfairness(a, b)))
    old, new = (
        {without_size(t.id, t.size if resized else ""): t for t in side.timings.values()}
        for side in (a, b)
    )
    common = [
        n for n in old if n in new and (old[n].id == new[n].id or (old[n].work and new[n].work))
    ]
    for name in common:
        benchmark = _benchmark(name, old[name], new[name], gate, len(common) if found.gated else 0)
        found.undersampled += benchmark.low is None
        found.benchmarks.append(benchmark)
    found.timed_only = (
        [timing.id for name, timing in old.items() if name not in common],
        [timing.id for name, timing in new.items() if name not in common],
    )
    one, other = (
        {without_size(n, side.size if resized else ""): was for n, was in side.outcomes.items()}
        for side in (a, b)
    )
    outcomes = Diff(one, other)
    found.passed_only = _passed_only(outcomes), _passed_only(Diff(other, one))
    found.untried = [
        name
        for name, outcome in other.items()
        if outcome in FAILING and one.get(name, ABSENT) in UNTRIED
    ]
    return found


def _passed_only(outcomes: Diff) -> dict[str, str]:
    """The tests that passed only on the old side, each with its new outcome."""
    passed = (name for name, outcome in outcomes.old.items() if outcome in _GOOD)
    return {name: now for name in passed if (now := outcomes.now(name)) not in _GOOD}


def _benchmark(
    name: str, old: BenchmarkTimes, new: BenchmarkTimes, gate: Gate, gated_count: int
) -> Benchmark:
    """Judge one benchmark. `gated_count` is how many are gated, or 0 if none is."""
    # At another size, B's time is scaled to A's amount of work.
    scale = old.work / new.work if old.id != new.id and old.work and new.work else 1.0
    before, after = old.samples, [replace(s, seconds=s.seconds * scale) for s in new.samples]
    if not (old.controlled and new.controlled):
        before, after = (
            [
                replace(s, host=1.0, load=0.0, clock=None, throttled=False, controls=[])
                for s in samples
            ]
            for samples in (before, after)
        )
    times = [[sample.seconds for sample in samples] for samples in (before, after)]
    found = Benchmark(
        name,
        "inconclusive",
        typical(times[1]) / typical(times[0]),
        threshold=gate.threshold(new.id),
        advisory=gate.is_advisory(new.id),
        seconds=typical(times[1]) / scale,
        reference_seconds=typical(times[0]),
        samples=after,
    )
    if min(len(before), len(after)) < LOOKS[0]:
        return found
    if gated_count and (before[0].method, old.cores) == (after[0].method, new.cores):
        past = one_sitting(before, old.weights)
        judged = Limits(gate.settings, found.threshold, gated_count).stored(
            Measure.STORED_TIMINGS, past, after
        )
        assert judged.result
        result, found = judged.result, replace(found, costs=judged.costs)
    else:
        reason = "the two sides had different cores" if old.cores != new.cores else ""
        if before[0].method != after[0].method:
            reason = f"A was timed by the method '{before[0].method}', and B by '{after[0].method}'"
        bounds = interval_between(times[0], times[1], gated_count or 1)
        result = result_of(bounds, "inconclusive", reason)
    return replace(
        found, verdict=result.verdict, reason=result.reason, low=result.low, high=result.high
    )


def unfairness(a: ResultSet, b: ResultSet) -> Iterator[str]:
    """A sentence for each such difference between A and B."""
    for subject, of in (
        ("A device", lambda stack: backend_of(stack).share_of_card(stack)),
        ("float32 matrix products", _precision),
        ("jax", lambda stack: stack.packages.get("jax", "")),
        ("jaxlib", lambda stack: stack.packages.get("jaxlib", "")),
        ("Files of jax that were modified", lambda stack: str(len(stack.jax_modified))),
        ("x64", lambda stack: "on" if stack.x64 else "off"),
        ("XLA_FLAGS", lambda stack: stack.env.get("XLA_FLAGS") or "not set"),
        ("Devices, of which sharded benchmarks use all", lambda stack: str(len(stack.devices))),
        ("Python", lambda stack: stack.python),
    ):
        one, other = of(a.stack), of(b.stack)
        if one != other and one and other and (subject == "Python" or not a.pytest_json):
            yield f"{subject}: {one} on A, {other} on B."
    if a.size != b.size:
        yield (
            f"Model size: {a.size} on A, {b.size} on B. Models are compared by throughput, "
            "which favours the size that fills the device."
        )
    cores = [sorted({timing.cores for timing in side.timings.values()} - {0}) for side in (a, b)]
    if cores[0] != cores[1]:
        for name, pinned in zip("AB", cores, strict=True):
            if pinned:
                yield f"{name} was timed on only {pinned[0]} of the CPU's cores."
    if a.pytest_json and a.stack.host != b.stack.host:
        yield f"Host: {a.stack.host or 'unknown'} on A, {b.stack.host or 'unknown'} on B."


def _precision(stack: Fingerprint) -> str:
    return "TF32 by default" if backend_of(stack).uses_tf32(stack) else "full float32"
