"""What the controls beside a benchmark say of the machine, and how that is taken out of its times.

On one core of the CPU there are seven, to which the benchmark is fitted.
Elsewhere there are the host's speed and load, and the GPU's clock. worker/controls.py times them.
benchmarks/README.md has the replays behind the constants.
"""

import math
from collections.abc import Sequence
from statistics import correlation, fmean, linear_regression, median

from harness.gate.estimator import interval_between
from harness.gate.statistics import MIN_SPREAD, SENSITIVITY, Interval, stdev, typical
from harness.results.run import Sample

RIDGE = 3e-4
"""Pulls the weights towards equal ones. From 1e-4 to 1e-3, it makes little difference."""
CALM_SHARE = 1 / 3
"""A sample is made of this share of its blocks: those whose controls were fastest. When the host is
busiest, kernels were measured to slow down by a quarter more than any mix of controls predicts."""
BUSIER = 0.03
"""For that reason too, a sample is set aside if its controls are this much slower, on average, than
in three quarters of the baseline's,"""
ONE_BUSIER = 0.1
"""or if one of them is this much slower than in all."""
MIN_BLOCKS = 9
EXTRAPOLATION = 0.2
"""The fit's error at a speed of the host that the baseline never saw, as a share of the distance.
The weights of most real kernels sum to between 0.8 and 1.2."""
BUSIER_ERROR = 0.4
"""On a busier host, a kernel slows down by this share more than the fit predicts. It is the least
with which the replay of recorded timings gives no false regression."""
MAX_WEIGHT = 1.5
"""The most that a kernel's weights summed to in a calm hour. In a busy one, they reached 2.9."""
MIN_CORRELATION = 0.6
"""The host's speed is taken out only where it follows the timings this closely, which explains
about a third of their variance. The cut-off is a choice."""


def fit_weights(blocks: Sequence[Sequence[float]]) -> list[float]:
    """The weights by which the controls' logs best predict the benchmark's; [] for too few blocks.

    They sum to about one for code that computes, and to nothing for code that only waits.
    """
    if len(blocks) < MIN_BLOCKS:
        return []
    import numpy as np  # a slow import, which most runs are spared

    logs = np.log(blocks)
    logs -= logs.mean(axis=0)
    times, controls = logs[:, 0], logs[:, 1:]
    count = controls.shape[1]
    equal = np.full(count, 1 / count)
    normal = controls.T @ controls + RIDGE * len(blocks) * np.eye(count)
    weights = equal + np.linalg.solve(normal, controls.T @ (times - controls @ equal))
    return [round(float(weight), 3) for weight in weights]


def calm_blocks(blocks: Sequence[list[float]]) -> list[list[float]]:
    """The blocks to make a sample of. The benchmark's own time has no part in the choice."""
    ordered = sorted(blocks, key=lambda block: _level(block[1:]))
    return ordered[: max(round(CALM_SHARE * len(blocks)), 2)]


class CalmFilter:
    """Selects the samples from a host no busier than the baseline's. The fit fails on others."""

    def __init__(self, old: Sequence[Sample], weights: Sequence[float]) -> None:
        self._count = len(weights)
        rows = [s.controls for s in old if weights and len(s.controls) == len(weights)]
        self._slowest = [max(times) for times in zip(*rows, strict=True)]
        self._usual = sorted(map(_level, rows))[len(rows) * 3 // 4] + BUSIER if rows else 0.0

    def select(self, samples: Sequence[Sample]) -> list[Sample]:
        return [sample for sample in samples if self._slowest and self._is_calm(sample.controls)]

    def _is_calm(self, controls: Sequence[float]) -> bool:
        if len(controls) != self._count:  # another process disturbed it
            return False
        ratios = (now / most for now, most in zip(controls, self._slowest, strict=True))
        return _level(controls) <= self._usual and max(ratios) <= 1 + ONE_BUSIER


def _level(controls: Sequence[float]) -> float:
    return fmean(map(math.log, controls))


def log_times(samples: Sequence[Sample], weights: Sequence[float] = ()) -> list[float]:
    """The log of each sample's time, less what the controls predict by these weights."""
    return [
        math.log(sample.seconds)
        - sum(w * math.log(c) for w, c in zip(weights, sample.controls, strict=False))
        for sample in samples
    ]


def with_error_of_fit(
    change: Interval, old: Sequence[Sample], new: Sequence[Sample], weights: Sequence[float]
) -> Interval:
    """Widen an interval between fitted times by what the fit may get wrong on today's host."""
    unlike = _extrapolation(old, new, weights)
    busier = fmean(_level(s.controls) for s in new) - fmean(_level(s.controls) for s in old)
    steep = max(sum(weights) - MAX_WEIGHT, 0)  # such weights take out too much
    under = unlike + BUSIER_ERROR * max(busier, 0) + steep * max(-busier, 0)
    over = unlike + steep * max(busier, 0)
    return Interval(change.estimate, change.low - under, change.high + over)


def _extrapolation(old: Sequence[Sample], new: Sequence[Sample], weights: Sequence[float]) -> float:
    """How far the fit may be off because the controls are unlike any that the baseline saw.

    One that has moved apart from the others may itself have changed, as under another Python, so
    all that it adds is in doubt.
    """

    def pattern(sample: Sample) -> list[float]:
        logs = [math.log(control) for control in sample.controls]
        middle = median(logs)
        return [middle, *(value - middle for value in logs)]

    seen, now = (zip(*map(pattern, side), strict=True) for side in (old, new))
    level, *apart = (
        max(min(before) - fmean(after), fmean(after) - max(before), 0.0)
        for before, after in zip(seen, now, strict=True)
    )
    return EXTRAPOLATION * level + max(abs(w) * a for w, a in zip(weights, apart, strict=True))


def host_slope(old: Sequence[Sample], new: Sequence[Sample]) -> tuple[float, float] | None:
    """The power of the host's time that the benchmark's follows, and that slope's leverage on the
    difference between the sides. None if it does not follow it closely."""
    if len(old) + len(new) < 10 or len({sample.host for sample in new}) == 1:
        return None
    hosts, times = (_centred(old, field) + _centred(new, field) for field in ("host", "seconds"))
    if min(stdev(hosts), stdev(times)) < MIN_SPREAD or correlation(hosts, times) < MIN_CORRELATION:
        return None
    moved = math.log(typical([s.host for s in new]) / typical([s.host for s in old]))
    slope = min(linear_regression(hosts, times).slope, SENSITIVITY)
    return slope, moved**2 / sum(host * host for host in hosts)


def _centred(samples: Sequence[Sample], field: str) -> list[float]:
    logs = [math.log(getattr(sample, field)) for sample in samples]
    middle = fmean(logs)
    return [value - middle for value in logs]


def _speeds(old: Sequence[Sample], new: Sequence[Sample]) -> dict[str, Interval]:
    """How much longer the host's control, and the GPU's clock, say that things take now."""
    found = {"host": interval_between([s.host for s in old], [s.host for s in new], 1)}
    periods = [[1 / s.clock for s in side if s.clock] for side in (old, new)]
    if len(periods[0]) > 1 and periods[1]:
        found["clock"] = interval_between(periods[0], periods[1], 1)
    return found


def machine_slower(old: Sequence[Sample], new: Sequence[Sample]) -> tuple[float, str]:
    """The log of the largest slowdown that the machine explains, and the evidence in words."""
    idle = [max(1 - fmean(s.load for s in side), 0.01) for side in (old, new)]
    busy = f"other processes used {1 - idle[1]:.0%} of the cores"
    speeds = {name: speed.estimate for name, speed in _speeds(old, new).items()}
    host = f"the host workload was {math.expm1(speeds['host']):.0%} slower"
    signs = [
        (SENSITIVITY * math.log(idle[0] / idle[1]), busy),
        (SENSITIVITY * speeds["host"], host),
    ]
    if "clock" in speeds:  # a GPU slows down by no more than its clock does
        clock = f"the GPU's clock was {math.expm1(speeds['clock']):.0%} slower"
        if any(sample.throttled for sample in new):
            clock += " (it was throttled)"
        signs.append((speeds["clock"], clock))
    slower, why = max(signs)
    return max(slower, 0.0), why


def machine_faster(old: Sequence[Sample], new: Sequence[Sample]) -> tuple[float, float]:
    """How much faster a control shows the machine to be, and the most that one leaves possible."""
    speeds = _speeds(old, new).values()
    shown = max((-speed.estimate for speed in speeds if speed.high < 0), default=0.0)
    return shown, max(-speed.low for speed in speeds)
