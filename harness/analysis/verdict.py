"""A run's verdict, from its cases and benchmarks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.results.run import Run, Verdict
from harness.shared import apps
from harness.shared.ids import exit_id, file_of, within
from harness.util.formatting import change, count


def with_verdict(
    run: Run, gaps: list[str], *, doubts: Sequence[str] = (), flaky_fails: bool = False
) -> Run:
    """Fill in the verdict and its reasons.

    A doubt leaves any run undecided. A gap does so to a strict run, and is a note in any other.
    """
    faults, notes = list(_faults(run, flaky_fails)), list(run.notes)
    doubts = [*doubts, *_doubts(run)]
    (doubts if run.request.strict else notes).extend([*gaps, *_gaps(run)])
    spared = sum(benchmark.inherited and benchmark.outside for benchmark in run.benchmarks)
    if spared:
        notes.append(
            f"This machine has slowed {count(spared, 'benchmark')} down. The base run was as slow, "
            "so the pull request is not blamed."
        )
    shared = sum(item.inherited for items in (run.cases, run.benchmarks) for item in items) - spared
    if shared and not run.upgrade:
        notes.append(f"The base run, {run.base}, has {count(shared, 'fault')} of these too.")
    if run.purpose == "upgrade" and (not run.upgrade or run.upgrade.partial):
        faults, doubts = [], faults + doubts  # the old stack may have these faults too
    verdict: Verdict = "fail" if faults else "undecided" if doubts else "pass"
    return replace(run, verdict=verdict, reasons=faults + doubts, notes=notes)


def _timing_verdicts(run: Run) -> Counter[str]:
    return Counter(benchmark.verdict for benchmark in run.benchmarks if benchmark.decides)


def _faults(run: Run, flaky_fails: bool) -> Iterator[str]:
    """The reasons to fail the run."""
    outcomes: Counter[str] = Counter(case.outcome for case in run.cases if case.decides)
    for outcome, verb in (("failed", "failed"), ("crashed", "crashed"), ("timeout", "timed out")):
        if outcomes[outcome]:
            yield f"{count(outcomes[outcome], 'test')} {verb}."
    if flaky_fails and outcomes["flaky"]:
        yield f"{count(outcomes['flaky'], 'flaky test')}, which this tier does not allow."
    outside = sum(benchmark.outside and benchmark.decides for benchmark in run.benchmarks)
    if regressions := _timing_verdicts(run)["regression"] - outside:
        yield f"{count(regressions, 'benchmark')} regressed."
    if outside:
        yield f"{count(outside, 'benchmark')} regressed for a cause outside the stack."


def _doubts(run: Run) -> Iterator[str]:
    """The reasons to leave the run undecided."""
    if run.stopped:
        yield run.stopped
        return
    timings = _timing_verdicts(run)
    if left := sum(case.outcome == "not-run" and not case.waiting for case in run.cases):
        yield f"{count(left, 'test')} did not run."
    if findings := [case for case in run.cases if case.undecided and not case.inherited]:
        yield f"{count(len(findings), 'finding')} may or may not be new. {findings[0].note}"
    for suite in run.suites:
        if suite.unavailable and not suite.optional:
            yield f"Suite '{suite.name}' could not be staged: {suite.unavailable}."
    yield from _empty(run)
    if run.lost:
        yield f"{count(len(run.lost), 'test')} that used to pass got skipped, excused or vanished."
    for case in run.cases:
        if case.unjudged:
            yield f"{file_of(case.id)} ran, but {case.unjudged}."
        elif run.upgrade and case.inherited and case.id == apps.case_id(case.suite):
            yield f"{case.suite} fails on the old stack too, so nothing was compared."
    if timings["inconclusive"]:
        yield f"{count(timings['inconclusive'], 'timing')} stayed inconclusive."
    settled = not any(b.verdict in ("inconclusive", "regression") for b in run.benchmarks)
    if settled and (tier := run.tier_timing) and tier.verdict == "inconclusive":
        yield (
            "The benchmarks vary together from day to day, by enough to hide a slowdown in all "
            f"of them: their mean may be {change(tier.high)}."
        )
    if timings["missing"]:
        yield f"{count(timings['missing'], 'benchmark')} went missing."


def _empty(run: Run) -> Iterator[str]:
    """A green run means that tests ran, so a suite or path with none leaves it undecided."""
    if run.purpose == "old stack":  # it skips the tests known to pass
        return
    tests = [case for case in run.cases if case.id != exit_id(case.suite)]
    ran = [c for c in tests if c.outcome != "skipped" and c.underlying != "not-run"]
    if run.share and all(case.waiting for case in ran):
        yield "The time ran out before any test had passed."
        return
    if not ran:
        yield "Every test was skipped." if tests else "Nothing was selected."
        return
    if run.request.is_filtered:
        return
    found, executed = ({file_of(case.id) for case in cases} for cases in (tests, ran))
    for suite in run.suites:
        paths = [] if suite.unavailable else list(dict.fromkeys(map(file_of, suite.paths)))
        if paths and not any(within(file, path) for path in paths for file in executed):
            yield f"Suite '{suite.name}' ran no test."
            continue
        for path in paths:
            if not any(within(file, path) or within(path, file) for file in found):
                yield f"{path} holds no test."


def _gaps(run: Run) -> Iterator[str]:
    """What the run could not check. Only a strict run is undecided for it."""
    for suite in run.suites:
        if suite.unavailable and suite.optional:
            yield (
                f"Optional suite '{suite.name}' did not run: {suite.unavailable.rstrip('.')}. "
                f"Stage it with `harness fetch {suite.name}` where there is a network."
            )
    if new := _timing_verdicts(run)["new"]:
        lack = "The baseline lacks" if run.baseline else "This hardware has no baseline for"
        if run.against:
            yield f"The reference stack lacks {count(new, 'benchmark')}."
        elif run.request.recorded:
            yield (
                f"Neither the old run nor a baseline has timed {count(new, 'benchmark')} in three "
                "processes. Record a baseline before an upgrade, or give --from a stack."
            )
        else:
            yield f"{lack} {count(new, 'benchmark')}. Record one with `harness baseline record`."
