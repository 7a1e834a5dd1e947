"""The smallest slowdown that a machine can resolve, and what limits it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import NormalDist, fmean, stdev

from harness.gate import paired
from harness.gate.past import StoredTimings
from harness.gate.statistics import FALSE_PASS, LOOKS, Interval
from harness.gate.stored import StoredComparison
from harness.results.run import Pair, Sample

NOTICEABLE = 0.02
"""Noise below this, under half the default threshold, is not worth naming."""


def spread(values: Sequence[float]) -> float:
    """The standard deviation of the logarithms."""
    return stdev(map(math.log, values))


def stored_resolution(past: StoredTimings, benchmarks: int) -> float:
    """The smallest slowdown that shows, with this many samples in both the baseline and the run."""
    return _resolution(StoredComparison(past, past.samples, benchmarks).interval())


def stored_margin(past: StoredTimings, benchmarks: int) -> float:
    """How far above its estimate an interval would reach, after the most processes allowed."""
    usual = past.calm.select(past.samples) if past.fitted else past.sittings[-1].samples
    change = StoredComparison(past, usual, benchmarks).interval(LOOKS[-1])
    return math.expm1(change.high - change.estimate)


def chance_to_pass(margin: float, threshold: float) -> float:
    """The chance that unchanged code passes, against stored timings with this margin."""
    error = math.log1p(margin) / NormalDist().inv_cdf(1 - FALSE_PASS)
    return NormalDist(0, error).cdf(math.log1p(threshold) - math.log1p(margin))


def sample_spread(past: StoredTimings) -> float:
    """The spread between processes, without what the controls explain."""
    return math.sqrt((past.fitted or past.raw).within.value)


def paired_resolution(pairs: Sequence[Pair], benchmarks: int) -> float:
    return _resolution(paired.time_interval(pairs, benchmarks))


def _resolution(interval: Interval) -> float:
    """The interval's width.

    A slowdown this large keeps its lower bound above "no change" unless its estimate falls short
    by as much as the upper bound allows for, which it does about one time in a hundred.
    """
    return math.expm1(interval.high - interval.low)


def noise_sources(samples: Sequence[Sample], pairs: Sequence[Pair]) -> Iterator[str]:
    """What the evidence on one benchmark shows to be moving its timings."""
    if (load := fmean(sample.load for sample in samples)) > 0.1:
        yield f"other processes, or the hypervisor, took {load:.0%} of the cores"
    if throttled := sum(sample.throttled for sample in samples):
        yield f"the GPU was throttled in {throttled} of {len(samples)} processes"
    clocks = [sample.clock for sample in samples if sample.clock]
    if len(clocks) > 1 and spread(clocks) > NOTICEABLE:
        yield f"the GPU's clock ran from {min(clocks):.0f} to {max(clocks):.0f} MHz"
    unpaired = spread([sample.seconds for sample in samples])
    if unpaired > NOTICEABLE and (host := spread([s.host for s in samples])) > NOTICEABLE:
        yield f"the host's own speed varies by {host:.0%} from moment to moment"
    if len(pairs) > 1:
        ratios = spread([pair.seconds / pair.reference_seconds for pair in pairs])
        rounds = math.sqrt(fmean(pair.error**2 for pair in pairs))
        if rounds > NOTICEABLE / 2:
            yield f"its rounds are uneven, and leave {rounds:.1%} of doubt in each pair"
        if (between := math.sqrt(max(ratios**2 - rounds**2, 0) / 2)) > NOTICEABLE / 2:
            yield f"its processes differ by {between:.1%} (memory layout, autotuning)"


def machine_settings(cpus: Path = Path("/sys/devices/system/cpu")) -> Iterator[str]:
    """Settings of the host that are known to add noise."""

    def read(name: str) -> str:
        try:
            return (cpus / name).read_text().strip()
        except OSError:
            return ""

    if (governor := read("cpu0/cpufreq/scaling_governor")) not in ("", "performance"):
        yield f"The CPU's governor is '{governor}'; 'performance' is steadier."
    if read("intel_pstate/no_turbo") == "0" or read("cpufreq/boost") == "1":
        yield "Turbo boost is on, so the CPU's clock follows its load and temperature."
    if read("smt/active") == "1":
        yield "Cores are shared between hardware threads (SMT)."
