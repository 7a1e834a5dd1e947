"""The error rates that benchmarks/README.md promises, simulated with the real stopping rule."""

import functools
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from harness.config.settings import GateConfig
from harness.gate.baseline import Baseline, BaselineEntry
from harness.gate.evidence import Evidence
from harness.gate.paired import rounds_suffice, summarise_pair
from harness.gate.past import one_sitting
from harness.gate.rules import Gate
from harness.gate.statistics import LOOKS
from harness.gate.stored import judge_stored
from harness.results.records import Measure
from harness.results.run import Pair, Sample
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Measurement

WEIGHTS = [1 / 7] * 7


class Machine:
    """Each process has its own offset. Rounds have skewed noise and outliers, and all drifts."""

    def __init__(self, spread, host_spread=0.0, outliers=0.0):
        self.host_spread, self.outliers = host_spread, outliers
        self.rng, self.spread, self.drift = random.Random(1), spread, 0.0

    def round(self):
        self.drift += self.rng.gauss(0, 0.002) - self.drift / 500
        outlier = self.rng.uniform(1.5, 4) if self.rng.random() < 0.03 else 1
        return outlier * math.exp(self.drift + self.rng.expovariate(100))

    def pair(self, factor):
        new, old = (scale * self.rng.lognormvariate(0, self.spread) for scale in (factor, 1))
        if self.outliers:
            new, old = (
                scale * (1 + (self.rng.random() < self.outliers) / 2) for scale in (new, old)
            )
        noise = self.rng.choice(unchanged_pairs())
        mean, trimmed = noise.seconds / noise.reference_seconds, noise.trimmed_ratio
        return replace(
            noise, seconds=new * mean, reference_seconds=old, trimmed_ratio=new / old * trimmed
        )

    def rounds(self):
        rounds = []
        while not rounds_suffice(rounds, len(rounds) / 100, 1.0, 0.05):
            rounds.append((self.round(), self.round())[:: self.rng.choice([1, -1])])
        return summarise_pair(rounds, Measurement(1.0), Measurement(1.0), 1, live=True, fresh=True)

    def session(self, scale):
        """Unpaired processes as on a GPU. One in thirty is far slower.

        They share a bias as large as was measured on a shared CPU. The host's speed changes between
        sessions and processes, and the one control sees it dimly.
        """
        shared = self.rng.gauss(0, self.host_spread)
        bias = self.rng.gauss(0, self.spread * math.sqrt(0.8))
        while True:
            skewed = self.rng.gammavariate(4, self.spread / 2)
            outlier = 4 * self.spread * (self.rng.random() < 1 / 30)
            host = shared + self.rng.gauss(0, self.host_spread)
            seen = math.exp(host + self.rng.gauss(0, self.host_spread / 3))
            seconds = scale * math.exp(bias + skewed + outlier + 0.7 * host)
            yield Sample(seconds, host=seen, method="mean")

    def pinned_session(self, scale):
        """Unpaired processes on one core, whose speed swings by 5% and is seen by the controls.

        The fit leaves a bias of 1% in each session.
        """
        shared, bias = self.rng.gauss(0, 0.02), self.rng.gauss(0, 0.01)
        while True:
            host = shared + self.rng.gauss(0, 0.05)
            controls = [math.exp(host + self.rng.gauss(0, 0.005)) for _ in WEIGHTS]
            seconds = scale * math.exp(bias + host + self.rng.gammavariate(4, self.spread / 2))
            yield Sample(seconds, math.exp(host), method="mean", cores=1, controls=controls)


@functools.cache
def unchanged_pairs():
    """What rounds alone do to a pair. It multiplies any ratio alike, so it is drawn once."""
    machine = Machine(0.0)
    return [machine.rounds() for _ in range(2000)]


def verdict(machine, method, factor, benchmarks, most):
    evidence = Evidence()
    if method == "paired":
        gate = Gate(GateConfig(), None, Fingerprint())
        found, draw = evidence.pairs[Measure.REFERENCE_STACK], lambda: machine.pair(factor)
    else:
        session = machine.pinned_session if method == "pinned" else machine.session
        old, new = session(1.0), session(factor)
        weights = WEIGHTS if method == "pinned" else []
        reference = BaselineEntry("r", [next(old) for _ in range(10)], weights=weights)
        gate = Gate(GateConfig(), Baseline(3, {}, {"b": reference}))
        found, draw = evidence.samples, lambda: next(new)
    for look in (look for look in LOOKS if look <= most):
        found += [draw() for _ in range(look - len(found))]
        if gate.next_measure("b", evidence, benchmarks) is None:
            break
    return gate.benchmark("b", evidence, benchmarks).verdict


def rates(method, factor, spread, trials, benchmarks=1, most=LOOKS[-1], **noise):
    machine = Machine(spread, **noise)
    counts = Counter(verdict(machine, method, factor, benchmarks, most) for _ in range(trials))
    return Counter({name: count / trials for name, count in counts.items()})


@pytest.mark.parametrize("method", ["stored", "pinned", "paired"])
@pytest.mark.parametrize(("spread", "most"), [(0.02, 100), (0.15, 20)])
def test_unchanged_code_is_seldom_a_regression(method, spread, most):
    assert rates(method, 1.0, spread, 600, most=most)["regression"] <= 0.01


@pytest.mark.parametrize("method", ["stored", "paired"])
@pytest.mark.slow
def test_a_run_of_200_unchanged_benchmarks_seldom_has_a_regression(method):
    share = rates(method, 1.0, 0.08, 200 * 20, benchmarks=200, most=4)["regression"]
    # At the promised 5% a run, these 20 runs have one false alarm, and over three once in fifty.
    assert 200 * 20 * share <= 3


@pytest.mark.parametrize("method", ["stored", "pinned", "paired"])
def test_code_just_over_the_threshold_seldom_passes(method):
    # The rate is close to the promise, so the count gets two standard errors of sampling.
    assert rates(method, 1.0501, 0.02, 300)["pass"] <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / 300)


@pytest.mark.parametrize(("method", "spread"), [("stored", 0.005), ("paired", 0.015)])
@pytest.mark.parametrize("benchmarks", [1, 200])
def test_a_usable_machine_decides_both_ways(method, spread, benchmarks):
    assert rates(method, 1.0, spread, 200, benchmarks, most=20)["pass"] >= 0.99
    assert rates(method, 1.1, spread, 200, benchmarks, most=20)["regression"] >= 0.99


@pytest.mark.slow
def test_the_control_sees_through_an_unsteady_host_and_raises_no_false_alarm():
    def unsteady(factor):
        return rates("stored", factor, 0.04, 500, most=9, host_spread=0.15)

    assert unsteady(1.0)["regression"] <= 0.01
    just_over = unsteady(1.0501)
    assert just_over["pass"] + just_over["improved"] <= 0.05
    assert unsteady(1.5)["regression"] >= 0.85


def test_a_baseline_from_a_slow_hour_lets_no_slowdown_pass():
    rng = random.Random(1)

    def samples(seconds, host, count):
        draw = rng.lognormvariate
        return [Sample(seconds * draw(0, 0.08), host=host * draw(0, 0.25)) for _ in range(count)]

    def passes():
        old, new = samples(1.3, 1.3, 10), samples(1.1, 1.0, 9)
        return any(judge_stored(one_sitting(old), new[:n], 0.05, 1).passes for n in LOOKS[:4])

    assert sum(passes() for _ in range(300)) <= 0.02 * 300


def test_an_outlier_neither_hides_a_slowdown_nor_makes_one():
    def with_outliers(factor):
        return rates("paired", factor, 0.005, 300, benchmarks=20, most=13, outliers=0.02)

    assert with_outliers(1.1)["regression"] >= 0.95
    assert with_outliers(1.02)["regression"] <= 0.01


def test_a_stack_that_is_slow_in_some_processes_does_not_pass():
    gate = Gate(GateConfig(), None, Fingerprint())
    slow, fast = (
        Evidence(pairs={Measure.REFERENCE_STACK: [Pair(1, 1)] * 8 + [Pair(outlier, 1)]})
        for outlier in (1.5, 1 / 1.5)
    )
    assert gate.benchmark("b", slow, 1).verdict == "inconclusive"
    assert gate.benchmark("b", fast, 1).verdict == "pass"


@pytest.mark.parametrize(
    ("noise", "seconds_a_round", "set_up", "expected"),
    [
        pytest.param(0.001, 1 / 128, 1.0, 12, id="steady rounds end at the least"),
        pytest.param(0.045, 1 / 128, 0.25, 32, id="rough ones take as long as the set-up"),
        pytest.param(0.3, 1 / 128, 0.01, 128, id="disturbed ones get a second"),
        pytest.param(0.3, 1 / 128, 60.0, 256, id="or two after a long set-up"),
        pytest.param(0.3, 5.0, 0.01, 3, id="slow ones are three"),
    ],
)
def test_how_many_rounds_a_pair_gets(noise, seconds_a_round, set_up, expected):
    rounds = []
    while not rounds_suffice(rounds, len(rounds) * seconds_a_round, set_up, 0.05):
        rounds.append((1 + noise * (-1) ** len(rounds), 1.0))
    assert len(rounds) == expected
