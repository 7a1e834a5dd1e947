"""What stored and paired measurement share: intervals, and the verdict that one gives.

Everything is worked out on logarithms, where a ratio is a difference. benchmarks/README.md gives
the reasoning, and tests/gate/test_statistics.py holds the constants to its promises.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.results.run import TimingVerdict

LOOKS = (3, 4, 6, 9, 13, 20, 30, 50, 100)
"""The numbers of processes at which the verdict is looked at. Three is the fewest that give a
usable spread, and steps of about 1.5 keep the looks few, since each widens the interval."""

# The error rates that benchmarks/README.md promises. They are choices, not measurements.
FALSE_REGRESSION = 0.01
"""The chance that an unchanged benchmark is called a regression."""
FALSE_REGRESSION_IN_RUN = 0.05
"""The chance that any of a run's unchanged benchmarks is."""
FALSE_PASS = 0.05
"""The chance that a benchmark just over the threshold passes."""

# The nine looks count as this many independent ones, for the lower bound and for the upper. They
# are set so that the simulations in tests/gate/test_statistics.py keep the promised rates. Stored
# looks share their baseline, so they count for less, and so does the lower bound, because
# measuring stops early only when it clears the threshold as well.
STORED_LOOKS = (2, 4)
PAIRED_LOOKS = (5, 7)
SENSITIVITY = 1.5
"""A benchmark may slow down as the control's slowdown to this power. A cautious assumption."""
MIN_SPREAD = 0.002
"""The least standard deviation that is believed, since a few samples can agree by chance. It is a
third of the least that was measured between real pairs, 0.6%."""


@dataclass(frozen=True)
class Interval:
    """A log ratio, new over old, with its bounds."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class TimingResult:
    verdict: TimingVerdict
    ratio: float
    low: float
    high: float
    reason: str
    settled: bool
    """Whether measuring again could not be expected to change the verdict."""
    needed: int | None
    """How many processes in all would settle it: None if no number would, 0 if unknown."""
    excused: bool = False
    """The machine's state could explain what it shows."""

    @property
    def passes(self) -> bool:
        return self.verdict in ("pass", "improved")


def result_of(
    change: Interval,
    verdict: TimingVerdict,
    reason: str = "",
    *,
    settled: bool = False,
    needed: int | None = 0,
) -> TimingResult:
    """A TimingResult with the interval turned from logarithms into ratios."""
    ratio, low, high = map(math.exp, (change.estimate, change.low, change.high))
    return TimingResult(verdict, ratio, low, high, reason, settled, needed)


def typical(values: Sequence[float]) -> float:
    """The geometric mean."""
    return math.exp(fmean(map(math.log, values)))


def variance(values: Sequence[float]) -> float:
    """The sample variance. The standard library's uses exact fractions, and is 20 times slower."""
    middle = fmean(values)
    return sum((value - middle) ** 2 for value in values) / (len(values) - 1)


def stdev(values: Sequence[float]) -> float:
    return math.sqrt(variance(values))


@functools.cache
def quantile(tail: float, freedom: float) -> float:
    """The value that Student's t exceeds with chance `tail`."""
    from scipy.special import stdtrit  # a slow import, which a run without a baseline is spared

    return -float(stdtrit(freedom, tail))


def load() -> None:
    """Import what the intervals need, for a caller that has time to spare now."""
    quantile(FALSE_PASS, 1)


def tails(benchmarks: int, looks: tuple[int, int]) -> tuple[float, float]:
    """The chances allowed, at one look, that the truth is below an interval and above it.

    Only false alarms grow with the number of benchmarks: a slowdown is missed by one test alone.
    """
    alarm = min(FALSE_REGRESSION, FALSE_REGRESSION_IN_RUN / benchmarks)
    return alarm / looks[0], FALSE_PASS / looks[1]


def bounded(
    estimate: float, error: float, freedom: float, chances: tuple[float, float]
) -> Interval:
    """Student's t interval around an estimate, given its standard error and `tails`."""
    under, over = (quantile(tail, freedom) for tail in chances)
    # Two samples give bounds too wide for exp().
    return Interval(estimate, estimate - min(under * error, 20), estimate + min(over * error, 20))


def verdict_of(change: Interval, limit: float) -> TimingVerdict:
    """The verdict that an interval gives, where `limit` is the log of one plus the threshold."""
    if change.high <= limit:
        return "improved" if change.estimate < -limit and change.high < 0 else "pass"
    return "regression" if change.estimate > limit and change.low > 0 else "inconclusive"


def processes_to_settle(interval: Callable[[int], Interval], have: int, limit: float) -> int | None:
    """The first look that would give a verdict, if the estimate and the spread stayed put."""
    ahead = (look for look in LOOKS if look > have)
    return next((n for n in ahead if verdict_of(interval(n), limit) != "inconclusive"), None)
