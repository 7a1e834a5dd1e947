"""The one interval for timings that were not paired: today's processes against earlier sittings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.gate.statistics import MIN_SPREAD, STORED_LOOKS, Interval, quantile, tails, variance
from harness.gate.variation import Variance, Variation, variation_of

RARER_ALARMS = 50
"""Against learnt variation, a false regression is this much rarer than the gate promises. Measuring
again cannot take back an unusual day, and days have longer tails than two weeks of them show."""


@dataclass(frozen=True)
class Bias:
    """What is assumed of a sitting's bias, until there are enough sittings to learn it."""

    share: float
    """Its variance, as a share of that between processes,"""
    least: float = 0.0
    """and a standard deviation that the difference of two sittings has besides."""


WITHOUT_CONTROLS = Bias(0.8)
"""benchmarks/gate/replay.py measures 0.8 on a shared CPU."""
WITH_CONTROLS = Bias(0.05, 0.015)
"""What the fit to the controls leaves. In calm hours, one to two apart, 1% to 2% was measured."""
SEPARATE_SITTINGS = Bias(0.1)
"""For figures that each come from a sitting of their own, whose spread already holds its bias."""


def stored_interval(
    old: Variation,
    new: Sequence[float],
    benchmarks: int,
    assumed: Bias | None,
    *,
    count: int | None = None,
    peers: Sequence[float] = (),
    leverage: float = 0.0,
) -> Interval:
    """The interval for the log times `new` over the old level; with `count`, for that many new.

    With no `assumed` bias, what the old sittings show is relied on. `peers` are then the means of
    other nodes' sittings that have had the same change, each of which counts as much as `new`.
    `leverage` is for times from which a fitted slope was taken out: the doubt that the slope adds
    to their difference, as a share of the variance between processes.
    """
    n, sittings = count or len(new), old.sittings
    # Today's own variance is used only where it is the larger: a few processes that happen to
    # agree prove nothing, and a few that do not show a machine that has become noisy.
    today = max(variance(new), MIN_SPREAD**2) if len(new) > 1 else old.within.value
    freedom = old.within.freedom + len(new) - 1
    both = (old.within.freedom * old.within.value + (len(new) - 1) * today) / freedom
    freedom += n - len(new)
    before, after = (Variance(max(own, both), freedom) for own in (old.within.value, today))
    sampling, means = after.value / n, [fmean(new), *peers]
    if assumed:
        sampling += before.value / (old.processes * sittings) + both * leverage
        share = assumed.share * (before.value / sittings + after.value)
        bias = Variance(share, freedom) + Variance(assumed.least**2)
        if sittings > 1:
            seen = (old.between.value - old.within.value / old.processes) * (1 + 1 / sittings)
            bias = Variance(max(bias.value, seen), min(bias.freedom, freedom))
    else:
        shared = old.bias
        if peers:  # or one slow node would hide among them
            shared = Variance(max(old.between.value, variance(means)), shared.freedom)
        bias = shared * (1 / len(means)) + old.between * (1 / sittings)
        bias = Variance(bias.value, shared.freedom)
        sampling /= len(means) ** 2
    tests = benchmarks if assumed else max(benchmarks, 5) * RARER_ALARMS
    # Every look meets the same bias, so that needs no allowance for their number. Two samples
    # give bounds too wide for exp().
    under, over = (
        min(math.hypot(_reach(Variance(sampling, freedom), looked), _reach(bias, once)), 20)
        for looked, once in zip(tails(tests, STORED_LOOKS), tails(tests, (1, 1)), strict=True)
    )
    change = fmean(means) - old.level
    return Interval(change, change - under, change + over)


def _reach(doubt: Variance, tail: float) -> float:
    """The error that is exceeded with the chance `tail`."""
    return quantile(tail, int(min(doubt.freedom + 1e-9, 1000))) * math.sqrt(doubt.value)


def interval_between(
    old: Sequence[float], new: Sequence[float], benchmarks: int, bias: Bias = WITHOUT_CONTROLS
) -> Interval:
    """The interval for new over old. By default, each side's figures are of one sitting."""
    before = variation_of({"": [math.log(value) for value in old]})
    return stored_interval(before, [math.log(value) for value in new], benchmarks, bias)
