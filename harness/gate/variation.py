"""How much timings vary from process to process, and from one sitting to another.

A sitting is the processes that timed a benchmark on one node at one time. They share a bias, which
no number of processes removes, and which only several sittings can show.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, harmonic_mean, median

from harness.gate.statistics import MIN_SPREAD, variance

MIN_SITTINGS = 4
"""The fewest that are learnt from. With three, Student's t is wider than the assumed bias."""
MAX_BORROWED = 200
"""The most degrees of freedom that other benchmarks lend to one."""
UNLIKE = 3.0
"""A benchmark borrows nothing if its variance is this many standard errors over the others'."""


@dataclass(frozen=True)
class Variance:
    """An estimate with its degrees of freedom. Sums follow Welch and Satterthwaite."""

    value: float
    freedom: float = math.inf

    @property
    def error(self) -> float:
        """The standard error of the estimate."""
        return abs(self.value) * math.sqrt(2 / self.freedom)

    def __add__(self, other: "Variance") -> "Variance":
        value, error = self.value + other.value, math.hypot(self.error, other.error)
        return Variance(value, 2 * (value / error) ** 2 if error and value else math.inf)

    def __mul__(self, factor: float) -> "Variance":
        return Variance(self.value * factor, self.freedom)


@dataclass(frozen=True)
class Variation:
    """What the sittings of one benchmark show. All figures are of the logarithms of its times."""

    level: float
    """The mean of the sittings' means."""
    offsets: Mapping[str, float]
    """How far each sitting's mean is from that, by the sitting's name."""
    processes: float
    """How many a sitting has: the harmonic mean."""
    within: Variance
    """Between the processes of one sitting."""
    between: Variance
    """Between the sittings' means. It is zero for a single sitting."""

    @property
    def sittings(self) -> int:
        return len(self.offsets)

    @property
    def bias(self) -> Variance:
        """What a sitting's processes share: the part of `between` that `within` does not explain.

        A difference can come out too small by chance, so it is no less than its standard error.
        """
        sampling = self.within * (1 / self.processes)
        error = math.hypot(self.between.error, sampling.error)
        value = max(self.between.value - sampling.value, error)
        return Variance(value, max(2 * (value / error) ** 2, self.sittings - 1))


def variation_of(sittings: Mapping[str, Sequence[float]]) -> Variation:
    """From each sitting's log times. At least one sitting has two."""
    means = {name: fmean(logs) for name, logs in sittings.items()}
    level = fmean(means.values())
    freedom = sum(len(logs) - 1 for logs in sittings.values())
    squares = sum((log - means[name]) ** 2 for name, logs in sittings.items() for log in logs)
    between = Variance(0.0)
    if len(means) > 1:
        between = Variance(max(variance([*means.values()]), MIN_SPREAD**2), len(means) - 1)
    return Variation(
        level,
        {name: mean - level for name, mean in means.items()},
        harmonic_mean([len(logs) for logs in sittings.values()]),
        Variance(max(squares / freedom, MIN_SPREAD**2), freedom),
        between,
    )


def common_variance(variations: Collection[Variation]) -> Variance | None:
    """The variance between sittings of the benchmarks' mean; None if they share too few."""
    offsets = defaultdict(list)
    for variation in variations:
        for name, offset in variation.offsets.items():
            offsets[name].append(offset)
    means = [fmean(found) for found in offsets.values() if 2 * len(found) >= len(variations)]
    if len(means) < MIN_SITTINGS:
        return None
    return Variance(max(variance(means), MIN_SPREAD**2 / len(variations)), len(means) - 1)


def pooled(variations: Mapping[str, Variation]) -> dict[str, Variation]:
    """Let benchmarks lend each other their variances, as far as those are alike.

    Two weeks of nights tell one benchmark's variance only to within 40%. What all of them do
    together on a given night is one observation, however many they are, so that part gains nothing.
    """
    common = common_variance(variations.values())
    if common is None or len(variations) < 2:
        return dict(variations)
    found = {}
    within = _moderated([variation.within for variation in variations.values()])
    between = _moderated([variation.between for variation in variations.values()])
    for (name, variation), inner, outer in zip(variations.items(), within, between, strict=True):
        shared = replace(common, value=min(common.value, outer.value))
        total = shared + replace(outer, value=outer.value - shared.value)
        freedom = min(total.freedom, outer.freedom)
        found[name] = replace(variation, within=inner, between=Variance(outer.value, freedom))
    return found


def _moderated(variances: Sequence[Variance]) -> list[Variance]:
    """Move each towards their typical value, by empirical Bayes (Smyth's moderated variances).

    The log of an estimate with d degrees of freedom is 1/d too low, and has a variance of about
    2/(d - 1). Whatever the logs vary by beyond that is a real difference between the benchmarks.
    """
    logs = [math.log(v.value) + 1 / v.freedom for v in variances]
    chance = fmean(2 / (v.freedom - 1) for v in variances)
    most = median(logs) + UNLIKE * math.sqrt(chance)
    if len(alike := [log for log in logs if log <= most]) < 2:
        return list(variances)
    # A few benchmarks can be alike by chance, so the real difference has a floor too.
    floor = max(chance * math.sqrt(2 / (len(alike) - 1)) / 2, 2 / MAX_BORROWED)
    lent = min(2 / max(variance(alike) - chance, floor), (len(alike) - 1) * 2 / chance)
    usual = math.exp(fmean(alike) - 1 / max(lent, 2))
    return [
        Variance((lent * usual + v.freedom * v.value) / (lent + v.freedom), lent + v.freedom)
        if log <= most
        else v
        for v, log in zip(variances, logs, strict=True)
    ]
