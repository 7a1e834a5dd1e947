"""Replays recorded timings through the stored gate: python -m benchmarks.gate.replay [RUN...]

recorded.json holds real samples of unchanged kernels, from different hours. Each hour's serve as
the baseline for every other's. The gate's constants were tuned on those. held-out.json and
overloaded.json have other kernels from other hours, and must never be used for tuning. The second
was taken at a load of 7 on two cores, which left no sample its controls. Given runs' folders, it
first writes the file from them.
"""

import argparse
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean, variance

from harness.gate.controls import CalmFilter, fit_weights, log_times
from harness.gate.past import one_sitting
from harness.gate.statistics import LOOKS
from harness.gate.stored import judge_stored
from harness.results.run import Sample
from harness.runner.journal import read_state

TUNED_ON = Path(__file__).with_name("recorded.json")
HELD_OUT = Path(__file__).with_name("held-out.json")
OVERLOADED = Path(__file__).with_name("overloaded.json")
MIN_BASELINE = 6

Comparison = tuple[list[Sample], list[Sample], list[float]]


def write(runs: list[Path], file: Path) -> None:
    lines = []
    for state, _ in map(read_state, runs):
        for name, evidence in state.evidence.items():
            rows = [[s.seconds, s.host, s.load, *s.controls] for s in evidence.samples]
            line = {
                "kernel": name.partition("[")[2][:-1],
                "started": state.started,
                "weights": fit_weights(evidence.blocks),
                "samples": [[float(f"{value:.4g}") for value in row] for row in rows],
            }
            lines.append(json.dumps(line, separators=(",", ":")))
    file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def comparisons(file: Path) -> Iterator[Comparison]:
    """A baseline, later or earlier samples of the same kernel, and the baseline's weights."""
    for old, new in itertools.permutations(json.loads(file.read_text()), 2):
        if old["kernel"] == new["kernel"] and len(old["samples"]) >= MIN_BASELINE:
            before, after = (
                [
                    Sample(seconds, host, load, method="mean", controls=controls)
                    for seconds, host, load, *controls in side["samples"]
                ]
                for side in (old, new)
            )
            yield before, after, old["weights"]


def verdicts(factor: float, *, fitted: bool, file: Path = TUNED_ON) -> Counter[str]:
    """With the new samples slowed by `factor`. Unless `fitted`, they are judged as a GPU's are."""
    found: Counter[str] = Counter()
    for old, new, weights in comparisons(file):
        past = one_sitting(old, weights if fitted else [])
        slowed = [replace(sample, seconds=sample.seconds * factor) for sample in new]
        for look in [*(look for look in LOOKS if look < len(new)), len(new)]:
            result = judge_stored(past, slowed[:look], 0.05, 20)
            if result.settled:
                break
        found["pass" if result.passes else result.verdict] += 1
    return found


def bias(file: Path, *, fitted: bool) -> tuple[float, float]:
    """The standard deviation of what sampling does not explain of the gap between two hours, and
    the variance of one hour's share of that over the between-process variance."""
    excess, spreads = [], []
    for old, new, weights in comparisons(file):
        sides = [[math.log(sample.seconds) for sample in side] for side in (old, new)]
        if fitted:
            sides = [
                log_times(CalmFilter(old, weights).select(side), weights) for side in (old, new)
            ]
        if min(map(len, sides)) >= LOOKS[0]:
            sampling = sum(variance(side) / len(side) for side in sides)
            excess.append((fmean(sides[1]) - fmean(sides[0])) ** 2 - sampling)
            spreads.append(fmean(map(variance, sides)))
    return math.sqrt(max(fmean(excess), 0)), fmean(excess) / 2 / fmean(spreads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    parser.add_argument("--held-out", dest="file", action="store_const", const=HELD_OUT)
    parser.add_argument("--overloaded", dest="file", action="store_const", const=OVERLOADED)
    arguments = parser.parse_args()
    file = arguments.file or TUNED_ON
    if arguments.runs:
        write(arguments.runs, file)
    has_controls = any(weights for _, _, weights in comparisons(file))
    for fitted in (True, False) if has_controls else (False,):
        print(
            "With the fit" if fitted else "Without",
            "{:.1%} of bias, {:.2f} of the variance".format(*bias(file, fitted=fitted)),
        )
        for factor in (1.0, 1.0501, 1.1, 1.5, 3.0):
            print(f"  {factor - 1:+.0%}: {dict(verdicts(factor, fitted=fitted, file=file))}")


if __name__ == "__main__":
    main()
