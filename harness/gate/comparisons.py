"""One comparison of a benchmark: its verdict so far, and whether measuring more could help."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.config.settings import GateConfig
from harness.gate.controls import machine_slower
from harness.gate.costs import paired_costs, stored_costs
from harness.gate.paired import judge_paired, time_interval
from harness.gate.past import StoredTimings
from harness.gate.statistics import LOOKS, TimingResult, result_of
from harness.gate.stored import judge_stored
from harness.results.records import Measure
from harness.results.run import Cost, Pair, Sample, TimingVerdict
from harness.util.formatting import change, interval

THREADING_THRESHOLD = 0.25
"""The slowdown allowed on all cores, where timings are far noisier than on one. A loss of threading
costs 50% or more on two cores."""
GROSS_SLOWDOWN = 1.5
"""More than a change of machine state or of method explains. Unchanged code was measured to drift
by up to 17%, with a spread of up to 26%."""


@dataclass(frozen=True)
class Judgement:
    measure: Measure
    result: TimingResult | None
    """None until it has a timing."""
    wants_more: bool
    costs: list[Cost] = field(default_factory=list)
    outside: bool = False
    """It is a regression, and its cause is outside the stack."""
    optional: bool = False
    """The benchmark can have its verdict before this has a timing."""
    total: TimingResult | None = None
    """Today's run time over the stored one, without compile time and memory."""
    of_machine: bool = False
    """It compares the kept stack with its own past, and so is about the driver or the machine."""
    past: StoredTimings | None = None
    """The stored timings that it rests on."""

    @property
    def verdict(self) -> TimingVerdict:
        return self.result.verdict if self.result else "inconclusive"

    @property
    def passes(self) -> bool:
        return bool(self.result and self.result.passes)

    def because(self, reason: str, verdict: TimingVerdict | None = None) -> "Judgement":
        """A copy with `reason` put before its own, and with `verdict` if one is given."""
        if self.result is None:
            return self
        reason = "; ".join(filter(None, [reason, self.result.reason]))
        result = replace(self.result, reason=reason, verdict=verdict or self.verdict)
        return replace(self, result=result)


@dataclass(frozen=True)
class Limits:
    """The thresholds of one benchmark. Its methods judge each kind of comparison by them."""

    settings: GateConfig
    threshold: float
    benchmarks: int
    """How many the run has, which widens each interval."""
    advisory: bool = False

    def wants_more(self, have: int, result: TimingResult | None) -> bool:
        """Whether to take another sample or pair, after `have` of them gave `result`."""
        if have < LOOKS[0] or result is None:
            return True
        return not (self.advisory or have >= LOOKS[-1] or (have in LOOKS and result.settled))

    def paired(self, measure: Measure, pairs: Sequence[Pair]) -> Judgement:
        if not pairs:
            return Judgement(measure, None, True)
        costs = paired_costs(pairs, self.settings, self.benchmarks)
        result = _worst_of(judge_paired(pairs, self.threshold, self.benchmarks), costs)
        return Judgement(measure, result, self.wants_more(len(pairs), result), costs)

    def stored(self, measure: Measure, past: StoredTimings, new: Sequence[Sample]) -> Judgement:
        """Samples against the stored ones. Only those on the same number of cores count."""
        old = past.samples[0]
        others = sum(sample.cores != old.cores for sample in new)
        if not (new := [sample for sample in new if sample.cores == old.cores]):
            return Judgement(measure, None, others < LOOKS[1])
        timed = judge_stored(past, new, self.threshold, self.benchmarks)
        costs = []
        if old.method != new[-1].method:
            timed = _against_trimmed(timed)
        elif not past.paired:
            slower, _ = machine_slower(past.samples, new)
            costs = stored_costs(past.samples, new, self.settings, self.benchmarks, slower)
        if measure == Measure.OUTSIDE_THE_STACK:  # its costs are the pair's to bound
            costs = [cost for cost in costs if cost.verdict == "regression"]
        result = _worst_of(timed, costs)
        more = self.wants_more(len(new), result)
        return Judgement(measure, result, more, costs, total=timed, past=past)

    def threading(self, pairs: Sequence[Pair], pinned: Sequence[Pair] = ()) -> Judgement:
        """Pairs on all cores. As with a cost, an estimate within the threshold passes.

        So does an unproven one, if the reference is hardly faster than in the `pinned` pairs: it
        then has no threading to lose.
        """
        if not pairs:
            return Judgement(Measure.ALL_CORES, None, True)
        bounds = time_interval(pairs, self.benchmarks)
        limit = math.log1p(max(THREADING_THRESHOLD, self.threshold))
        # A single pair is believed only if it is well within the threshold.
        if bounds.estimate <= (limit if len(pairs) >= LOOKS[0] else limit / 2):
            return Judgement(Measure.ALL_CORES, result_of(bounds, "pass", settled=True), False)
        proven = len(pairs) >= LOOKS[0] and bounds.low > 0
        if pinned and not proven and len(pairs) >= LOOKS[0]:
            one, several = (min(p.reference_seconds for p in side) for side in (pinned, pairs))
            if one / several < 1 + THREADING_THRESHOLD:
                return Judgement(Measure.ALL_CORES, result_of(bounds, "pass", settled=True), False)
        reason = f"on all {pairs[0].cores} cores, so it may have lost its threading"
        result = result_of(
            bounds, "regression" if proven else "inconclusive", reason, settled=proven
        )
        return Judgement(Measure.ALL_CORES, result, self.wants_more(len(pairs), result))


def _against_trimmed(result: TimingResult) -> TimingResult:
    """A mean is never under a trimmed mean, so a pass stands and only a gross slowdown is proof."""
    why = "its baseline is from the first release, which timed in another way; record it again"
    if result.passes or (result.verdict == "regression" and result.ratio > GROSS_SLOWDOWN):
        return replace(result, reason=why)
    settled = result.settled or result.low > 1
    return replace(result, verdict="inconclusive", reason=why, settled=settled, needed=0)


def _worst_of(result: TimingResult, costs: list[Cost]) -> TimingResult:
    """The worst of run time, compile time and peak memory."""
    for verdict in ("regression", "inconclusive"):
        if result.verdict == verdict:
            return result
        if cost := next((cost for cost in costs if cost.verdict == verdict), None):
            settled = cost.verdict == "regression" and cost.low > 1 + cost.threshold
            reason = describe_cost(cost)
            return replace(result, verdict=cost.verdict, reason=reason, settled=settled, needed=0)
    return result


def describe_cost(cost: Cost) -> str:
    return (
        f"{cost.name} {change(cost.ratio)} ({interval(cost.low, cost.high)}), "
        f"where {cost.threshold:.0%} is allowed"
    )
