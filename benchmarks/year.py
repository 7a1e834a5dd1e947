"""`harness history` over a made-up year of nights with 30,000 tests: python -m benchmarks.year"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.common import HARNESS, REPOSITORY
from harness.results.run import Case, Run, SuiteRecord, TimingVerdict
from harness.shared.messages import Outcome
from tests.made_up import XPU, night, saved, timed

ROUNDS = 3
ERRORS = [
    "jax.errors.JaxRuntimeError: UNIMPLEMENTED: no {} kernel for complex128 on this device",
    "jax.errors.JaxRuntimeError: INTERNAL: {} ran out of registers",
    "AssertionError: Not equal to tolerance rtol=1e-06 in {}",
]
OPERATIONS = ["sort", "fft", "scatter", "cholesky", "gather", "convolution", "reduce_window"]


def busy_night(day: int, tests: int, benchmarks: int) -> Run:
    """A young plugin's: a new build each day, tests that come and go, and four nodes in turn."""
    rng = random.Random(day)
    cases = []
    for number in range(day, tests + day):
        name = f"jax-ut/tests/area_{number % 150}_test.py::AreaTest::testOperation_f32_{number}"
        outcome: Outcome = "skipped" if number % 10 == 1 else "passed"
        outcome = "known-failure" if number % 20 == 2 else outcome
        outcome = "failed" if (number + day // 30) % 97 == 3 else outcome
        outcome = "flaky" if rng.random() < 0.0005 else outcome
        said = ERRORS[number % 3].format(OPERATIONS[number % 7])
        said = {"passed": "", "skipped": f"Needs {number % 4 + 2} devices"}.get(outcome, said)
        cases.append(Case(name, outcome, rng.random(), said, "jax-ut"))
    timings = []
    for number in range(benchmarks):
        drift = 1.0004**day if number % 25 == 0 else 1.15 if number % 25 == 1 and day > 200 else 1
        ratio, base = drift * (1.1 if day % 4 == 3 else 1) * rng.gauss(1, 0.01), (number + 1) / 1000
        timing = timed(f"suites/models/test_benchmark.py::test_{number}", *[base * ratio] * 3)
        verdict: TimingVerdict = "regression" if ratio > 1.07 else "pass"
        timing = replace(timing, verdict=verdict, ratio=ratio, low=ratio * 0.98, high=ratio * 1.02)
        timings.append(replace(timing, method="stored", reference_seconds=base))
    stack = replace(
        XPU,
        host=f"node{day % 4}",
        driver={"level-zero": f"1.{day // 100}"},
        plugin={"name": "intel-extension-for-openxla", "commit": f"{day:07x}"},
        packages={"jax": "0.4.38", **{f"package-{n}": "1.0" for n in range(60)}},
    )
    primitives = {f"primitive_{n}": ["float32", "int32"][: n % 3] for n in range(170)}
    suites = [SuiteRecord("jax-ut", ["jax-ut/tests"])]
    return night(day, [*cases, *timings], stack, suites=suites, primitives=primitives)


def measured(reports: Path, checkout: Path) -> tuple[float, float]:
    """The seconds that a checkout's `harness history` takes, and its largest process's MB."""
    started, command = time.perf_counter(), [*HARNESS, "history", str(reports)]
    process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("harness history failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the runs (2.6 GB) and their index here")
    parser.add_argument("--against", type=Path, help="another checkout, to time in turn with this")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--tests", type=int, default=30_000)
    arguments = parser.parse_args()
    checkouts = [REPOSITORY, *filter(None, [arguments.against])]
    with tempfile.TemporaryDirectory() as scratch:
        reports = (arguments.folder or Path(scratch)).absolute()
        for day in range(arguments.days):
            if not (reports / f"xpu-{day}" / "results.json").exists():
                saved(reports, busy_night(day, arguments.tests, 100))
        os.environ["XDG_CACHE_HOME"] = str(reports / ".cache")
        for checkout in checkouts:
            print(f"{checkout}, filling the index: {measured(reports, checkout)[0]:.1f} s")
        rounds = [[measured(reports, checkout) for checkout in checkouts] for _ in range(ROUNDS)]
    for checkout, calls in zip(checkouts, zip(*rounds, strict=True), strict=True):
        seconds = sorted(call[0] for call in calls)
        spread = f"{seconds[0]:.2f} to {seconds[-1]:.2f}"
        print(f"{checkout}: median {median(seconds):.2f} s ({spread}), {max(calls)[1]:.0f} MB")
    if arguments.against:
        print(f"Median ratio: {median(ours[0] / theirs[0] for ours, theirs in rounds):.2f}")


if __name__ == "__main__":
    main()
