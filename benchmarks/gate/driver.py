"""Simulates the sign-off of a new driver on a GPU: python -m benchmarks.gate.driver

The real gate decides what to measure and gives the verdicts. Only the timings are drawn.
"""

import argparse
import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

from harness.config.settings import GateConfig
from harness.gate.baseline import Baseline, BaselineEntry, Sitting
from harness.gate.evidence import Evidence
from harness.gate.past import EarlierSittings, side_of
from harness.gate.rules import Gate
from harness.gate.statistics import LOOKS
from harness.results.records import Measure
from harness.results.run import Pair, Sample

START = datetime(2026, 1, 1, tzinfo=timezone.utc)
CHANGES = {"unchanged": (1.0, 1.0), "one at +10%": (1.1, 1.0), "all at +6%": (1.06, 1.06)}
"""What the driver does to the first benchmark, and to the others."""


@dataclass(frozen=True)
class Site:
    benchmarks: int = 50
    nights: int = 14
    processes: float = 0.02
    days: float = 0.01
    common: float = 0.5
    """The share of a day's variance that all benchmarks have in common."""
    unlike: float = 0.0
    """The standard deviation of the log of the factor by which a benchmark is noisier."""


class Day:
    """Draws one day's timings of a site's benchmarks, each of which takes a second."""

    def __init__(self, site: Site, noise: list[float], rng: random.Random) -> None:
        self._site, self._noise, self._rng = site, noise, rng
        shared = rng.gauss(0, site.days * math.sqrt(site.common))
        own = site.days * math.sqrt(1 - site.common)
        self._offsets = [scale * (shared + rng.gauss(0, own)) for scale in noise]

    def _seconds(self, number: int) -> float:
        spread = self._site.processes * self._noise[number]
        return self._rng.lognormvariate(self._offsets[number], spread)

    def sample(self, number: int, factor: float = 1.0) -> Sample:
        return Sample(factor * self._seconds(number), 1.0, method="mean")

    def pair(self, number: int, factor: float = 1.0) -> Pair:
        return Pair(factor * self._seconds(number), factor * self._seconds(number), method="mean")


def sign_off(site: Site, first: float, others: float, rng: random.Random) -> tuple[str, float]:
    """The answer after a change of driver, and the pairs that a benchmark took on average."""
    noise = [rng.lognormvariate(0, site.unlike) for _ in range(site.benchmarks)]
    names = [f"b{number}" for number in range(site.benchmarks)]
    day = Day(site, noise, rng)
    entries = {
        name: BaselineEntry("recording", [day.sample(number) for _ in range(10)])
        for number, name in enumerate(names)
    }
    sittings: dict[str, list[Sitting]] = {name: [] for name in names}
    for night in range(site.nights):
        day, date = Day(site, noise, rng), (START + timedelta(days=night)).isoformat()
        for number, name in enumerate(names):
            kept = side_of([day.pair(number) for _ in range(LOOKS[0])], kept=True)
            sittings[name].append(Sitting(date, date, "", kept))
    nights = EarlierSittings("", (START + timedelta(days=site.nights)).isoformat(), sittings)
    gate = Gate(GateConfig(), Baseline(2, {}, entries), nights=lambda: nights)
    day, evidence = Day(site, noise, rng), {}
    for number, name in enumerate(names):
        factor = others if number else first
        evidence[name] = found = Evidence(kept=True, outside_changes={"a new driver": None})
        while measure := gate.next_measure(name, found, len(names)):
            have = found.count(measure)
            for _ in range(next(look for look in LOOKS if look > have) - have):
                if measure == Measure.OUTSIDE_THE_STACK:
                    found.kept_samples.append(day.sample(number, factor))
                else:
                    found.pairs[measure].append(day.pair(number, factor))
    benchmarks, tier = gate.judge_all(evidence)
    verdicts = {found.verdict for found in (*benchmarks.values(), tier) if found}
    pairs = sum(found.count(Measure.STACK_AND_SOURCE) for found in evidence.values()) / len(names)
    if "regression" in verdicts:
        return "reject", pairs
    return "undecided" if "inconclusive" in verdicts else "accept", pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--days", type=float, nargs="+", default=[0.01, 0.03])
    parser.add_argument("--common", type=float, nargs="+", default=[0.0, 0.5, 1.0])
    parser.add_argument("--unlike", type=float, default=0.0)
    given = parser.parse_args()
    rng = random.Random(given.seed)
    for days in given.days:
        for common in given.common:
            site = replace(Site(), days=days, common=common, unlike=given.unlike)
            for label, (first, others) in CHANGES.items():
                trials = [sign_off(site, first, others, rng) for _ in range(given.trials)]
                answers = dict(Counter(answer for answer, _ in trials))
                pairs = sum(count for _, count in trials) / len(trials)
                print(f"{days:.0%} between days, {common:.0%} common, {label}: ", end="")
                print(f"{answers}, {pairs:.0f} pairs each", flush=True)


if __name__ == "__main__":
    main()
