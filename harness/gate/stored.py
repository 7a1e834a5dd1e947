"""The verdict from a benchmark's stored timings and a run's samples."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.gate import controls
from harness.gate.estimator import WITH_CONTROLS, WITHOUT_CONTROLS, stored_interval
from harness.gate.past import StoredTimings
from harness.gate.statistics import (
    LOOKS,
    Interval,
    TimingResult,
    processes_to_settle,
    result_of,
    stdev,
    verdict_of,
)
from harness.gate.variation import variation_of
from harness.results.run import Sample

MAX_SWING = 2.0
"""The most that a busy host was measured to slow a kernel down, with a margin."""


@dataclass(frozen=True)
class StoredComparison:
    """Samples beside the stored timings, with the controls where enough of both were calm."""

    past: StoredTimings
    samples: Sequence[Sample]
    benchmarks: int

    @functools.cached_property
    def calm(self) -> list[Sample]:
        return self.past.calm.select(self.samples) if self.past.fitted else []

    @property
    def is_fitted(self) -> bool:
        return len(self.calm) >= LOOKS[0]

    @property
    def is_learnt(self) -> bool:
        """Whether the variation is known for times of the kind that are compared."""
        return bool(self.past.learnt) and self.is_fitted == bool(self.past.fitted)

    @functools.cached_property
    def logs(self) -> list[float]:
        if self.is_fitted:
            return controls.log_times(self.calm, self.past.weights)
        return controls.log_times(self.samples)

    def interval(self, count: int | None = None) -> Interval:
        """The interval for the run time; with `count`, as it would be with that many samples."""
        past = self.past
        estimate = functools.partial(stored_interval, benchmarks=self.benchmarks, count=count)
        if past.learnt and self.is_learnt:
            change = estimate(past.learnt, self.logs, assumed=None, peers=past.peers)
        elif past.fitted and self.is_fitted:
            change = estimate(past.fitted, self.logs, assumed=WITH_CONTROLS)
        else:
            change = estimate(past.raw, self.logs, assumed=WITHOUT_CONTROLS)
            return self._on_a_steady_host(change, count)
        if not self.is_fitted:
            return change
        old = past.calm.select(past.samples)
        return controls.with_error_of_fit(change, old, self.calm, past.weights)

    @functools.cached_property
    def _host_slope(self) -> tuple[float, float] | None:
        return controls.host_slope(self.past.samples, self.samples)

    def _on_a_steady_host(self, plain: Interval, count: int | None) -> Interval:
        """Narrow an interval by the noise that the host's own speed accounts for, if any.

        The estimate stays what was measured. The interval reaches from there to what the ratio
        would be on a host of unchanged speed, and past both by the error that is left.
        """
        if self._host_slope is None:
            return plain
        slope, leverage = self._host_slope

        def logs(samples: Sequence[Sample]) -> list[float]:
            return [math.log(sample.seconds / sample.host**slope) for sample in samples]

        old = variation_of({sitting.run: logs(sitting.samples) for sitting in self.past.sittings})
        new = logs(self.samples)
        level = stored_interval(
            old, new, self.benchmarks, WITHOUT_CONTROLS, count=count, leverage=leverage
        )
        if level.high - level.low >= plain.high - plain.low:
            return plain
        shift = plain.estimate - level.estimate
        return Interval(plain.estimate, level.low + min(shift, 0), level.high + max(shift, 0))


def judge_stored(
    past: StoredTimings, new: Sequence[Sample], threshold: float, benchmarks: int
) -> TimingResult:
    """The verdict if measuring stopped now. No sample is ever set aside for its time."""
    compared, limit = StoredComparison(past, new, benchmarks), math.log1p(threshold)
    result = _judge(compared, limit)
    if compared.is_fitted or not past.fitted or len(compared.calm) == len(new):
        return result
    unexplained = math.log(result.ratio) - controls.machine_slower(past.samples, new)[0]
    if result.verdict == "regression" and unexplained > math.log(MAX_SWING):
        return result
    reason = "the machine was busier than for its baseline"
    settled = len(new) >= LOOKS[4]
    return _excused(result, reason, settled, 0)


def _excused(result: TimingResult, reason: str, settled: bool, needed: int | None) -> TimingResult:
    return replace(
        result, verdict="inconclusive", reason=reason, settled=settled, needed=needed, excused=True
    )


def _judge(compared: StoredComparison, limit: float) -> TimingResult:
    change, have = compared.interval(), len(compared.logs)
    if have < LOOKS[0]:
        return result_of(change, "inconclusive", f"only {have} of its processes gave a timing")
    verdict = verdict_of(change, limit)
    if verdict == "inconclusive":
        needed = processes_to_settle(compared.interval, have, limit)
        hopeless = needed is None and have >= LOOKS[2] and _out_of_reach(compared, limit)
        reason = "its interval straddles the threshold"
        return result_of(change, verdict, reason, settled=hopeless, needed=needed)
    if verdict == "regression":
        # More samples cannot take the bias out of a regression's lower bound.
        settled = change.low > limit or have >= LOOKS[2 if compared.is_fitted else 5]
        result = result_of(change, verdict, settled=settled)
        if compared.is_fitted or compared.past.paired:
            return result
        return unless_machine_slower(result, compared.past.samples, compared.samples, limit)
    if compared.is_fitted or compared.is_learnt:
        return result_of(change, verdict, settled=True)
    return _unless_machine_faster(compared, change, limit)


def unless_machine_slower(
    regression: TimingResult, old: Sequence[Sample], new: Sequence[Sample], limit: float
) -> TimingResult:
    """The regression; or no verdict, if the machine's state in these samples could explain it."""
    slower, why = controls.machine_slower(old, new)
    if math.log(regression.ratio) - slower > limit:
        return regression
    # A slow spell of the machine may pass, so a few more processes are tried before it is given up.
    reason, lasting = f"{why}, which could explain it", len(new) >= LOOKS[3]
    return _excused(regression, reason, lasting, None)


def _unless_machine_faster(
    compared: StoredComparison, change: Interval, limit: float
) -> TimingResult:
    """Return a pass; or no verdict, if a faster machine could be hiding a slowdown."""
    shown, possible = controls.machine_faster(compared.past.samples, compared.samples)
    faster, have = max(shown, min(possible, -change.estimate)), len(compared.samples)
    if change.high + faster <= limit:
        return result_of(change, verdict_of(_shifted(change, faster), limit), settled=True)
    proven, needed = faster == shown, None
    if not proven:
        needed = processes_to_settle(lambda n: _shifted(compared.interval(n), faster), have, limit)
    reason = (
        f"the machine {'is' if proven else 'may be'} {math.expm1(faster):.0%} faster, "
        "which could hide a slowdown"
    )
    settled = have >= LOOKS[3] and needed is None
    return result_of(change, "inconclusive", reason, settled=settled, needed=needed)


def _shifted(change: Interval, by: float) -> Interval:
    return Interval(change.estimate + by, change.low + by, change.high + by)


def _out_of_reach(compared: StoredComparison, limit: float) -> bool:
    """Whether even the most processes allowed would give no verdict, so that measuring can stop."""
    best = compared.interval(LOOKS[-1])
    error = 2 * stdev(compared.logs) / math.sqrt(len(compared.logs))
    can_regress = best.low + error > 0 and best.estimate + error > limit
    return best.high - error > limit and not can_regress
