"""The verdict on a run's benchmarks together: the geometric mean of their ratios."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from harness.gate.past import StoredTimings
from harness.gate.statistics import Interval, TimingResult, quantile, verdict_of
from harness.gate.variation import common_variance
from harness.results.run import Benchmark, Cost, TimingVerdict
from harness.util.formatting import change, interval

FALSE_PASS = 0.005
"""The chance that a tier passes whose mean is just over the threshold. It is a tenth of a
benchmark's, since a fast day can hide a slowdown in all of them at once."""
FALSE_REGRESSION = 0.001


def judge_tier(
    results: Sequence[TimingResult], pasts: Sequence[StoredTimings], thresholds: Sequence[float]
) -> Cost:
    """`pasts` are the stored timings that the results rest on, where they do.

    Without enough sittings, the benchmarks' errors may all be one. Their bounds are then averaged,
    which proves nothing that their own verdicts do not.
    """
    estimate, low, high = (
        fmean(math.log(getattr(result, field)) for result in results)
        for field in ("ratio", "low", "high")
    )
    limit = fmean(map(math.log1p, thresholds))
    learnt = [past.learnt for past in pasts if past.learnt and not past.fitted]
    common = common_variance(learnt) if len(learnt) == len(results) else None
    if common:
        nodes = 1 + min(len(past.peers) for past in pasts)
        error = math.sqrt(common.value * (1 / nodes + 1 / (common.freedom + 1)))
        reach = quantile(FALSE_PASS, common.freedom) * error
        low = estimate - quantile(FALSE_REGRESSION, common.freedom) * error
        # A speed-up that is not proven may be the day's own.
        high = reach if -reach <= estimate < 0 else estimate + reach
    over = any(r.ratio > 1 + allowed for r, allowed in zip(results, thresholds, strict=True))
    verdict: TimingVerdict = "inconclusive"
    if high <= limit:
        verdict = verdict_of(Interval(estimate, low, high), limit)
    elif low > 0 and over and (common or all(r.verdict == "regression" for r in results)):
        verdict = "inconclusive" if any(result.excused for result in results) else "regression"
    ratio, low, high = map(math.exp, (estimate, low, high))
    return Cost("geometric mean", verdict, ratio, low, high, round(math.expm1(limit), 6))


def with_proof_of_tier(benchmark: Benchmark, tier: Cost | None, *, outside: bool) -> Benchmark:
    """Make a regression of a benchmark over its threshold, if the tier's mean proves the change
    that its own interval could not. `outside` is whether its pair has cleared the stack."""
    over = (benchmark.ratio or 0) > 1 + benchmark.threshold
    if not (tier and tier.verdict == "regression" and over and benchmark.verdict == "inconclusive"):
        return benchmark
    reason = (
        f"the benchmarks are slower as a whole, by {change(tier.ratio)} "
        f"({interval(tier.low, tier.high)})"
    )
    return replace(
        benchmark, verdict="regression", reason=reason, outside=outside, more_seconds=None
    )
