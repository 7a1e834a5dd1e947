"""Judges real sittings as a new driver would be: python -m benchmarks.gate.sittings [RUN...]

sittings.json holds real timings of unchanged kernels, taken without the controls, as on a GPU. Each
sitting in turn is held to all the others. Given runs' folders, it first writes that file from them.
"""

import argparse
import json
import math
from collections import Counter
from pathlib import Path
from statistics import fmean

from benchmarks.gate.driver import CHANGES
from harness.gate.baseline import Sitting
from harness.gate.past import StoredTimings
from harness.gate.stored import judge_stored
from harness.gate.tier import judge_tier
from harness.gate.variation import Variation, pooled
from harness.results.run import Sample, load_run

FILE = Path(__file__).with_name("sittings.json")
THRESHOLD = 0.05

Timings = dict[str, dict[str, list[float]]]
"""Each process's seconds, by the sitting's start and the kernel."""


def write(folders: list[Path]) -> None:
    lines = []
    for run in map(load_run, folders):
        timed = {
            b.id.partition("[")[2][:-1]: [float(f"{s.seconds:.4g}") for s in b.samples]
            for b in run.benchmarks
        }
        lines.append(f"{json.dumps(run.started)}: {json.dumps(timed)}")
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _samples(seconds: list[float], factor: float = 1.0) -> list[Sample]:
    return [Sample(value * factor, 1.0, method="mean") for value in seconds]


def _pasts(timings: Timings, today: str) -> tuple[dict[str, list[Sitting]], dict[str, Variation]]:
    sittings = {
        name: [
            Sitting(d, d, "", _samples(timed[name])) for d, timed in timings.items() if d != today
        ]
        for name in timings[today]
    }
    return sittings, pooled({name: StoredTimings(found).raw for name, found in sittings.items()})


def answer(timings: Timings, today: str, first: float, others: float) -> str:
    """With the first kernel's times multiplied by `first`, and the others' by `others`."""
    sittings, learnt = _pasts(timings, today)
    pasts = [StoredTimings(sittings[name], learnt=learnt[name]) for name in sittings]
    results = [
        judge_stored(past, _samples(seconds, others if number else first), THRESHOLD, len(pasts))
        for number, (past, seconds) in enumerate(zip(pasts, timings[today].values(), strict=True))
    ]
    tier = judge_tier(results, pasts, [THRESHOLD] * len(pasts))
    verdicts = {tier.verdict, *(result.verdict for result in results)}
    if "regression" in verdicts:
        return "reject"
    return "undecided" if "inconclusive" in verdicts else "accept"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    if runs := parser.parse_args().runs:
        write(runs)
    timings: Timings = json.loads(FILE.read_text())
    learnt = _pasts(timings, next(iter(timings)))[1].values()
    within, bias = (
        math.sqrt(fmean(getattr(v, f).value for v in learnt)) for f in ("within", "bias")
    )
    print(f"{len(timings)} sittings: {within:.0%} between processes, {bias:.0%} between sittings")
    for label, factors in (CHANGES | {"all at 10 times": (10.0, 10.0)}).items():
        print(f"{label}: {dict(Counter(answer(timings, day, *factors) for day in timings))}")


if __name__ == "__main__":
    main()
