"""Verdicts from made-up evidence."""

import random
from dataclasses import replace

import pytest

from harness.config.settings import GateConfig
from harness.gate import resolution
from harness.gate.baseline import Baseline, BaselineEntry, Recording
from harness.gate.costs import wants_fresh_processes
from harness.gate.evidence import Evidence
from harness.gate.paired import judge_paired, summarise_pair
from harness.gate.past import one_sitting
from harness.gate.rules import Gate
from harness.gate.stored import judge_stored
from harness.results.records import Measure
from harness.results.run import Pair, Sample
from harness.shared.fingerprint import Fingerprint
from harness.shared.messages import Measurement


def steady(seconds, count=10, **control):
    wobble = [1 + 0.002 * (-1) ** n for n in range(count)]
    return [Sample(seconds * w, **{"host": w, "method": "mean", **control}) for w in wobble]


def paired_evidence(pairs, **more):
    return Evidence(pairs={Measure.REFERENCE_STACK: pairs}, **more)


def gate_with(samples, against=None, **settings):
    recordings = {"r": Recording("", "", Fingerprint())}
    baseline = Baseline(1, recordings, {"a/b": BaselineEntry("r", samples)}) if samples else None
    return Gate(GateConfig(**settings), baseline, against)


@pytest.mark.parametrize(
    ("new", "verdict", "words"),
    [
        (steady(1.0), "pass", ""),
        (steady(1.04), "pass", ""),
        (steady(1.04**3), "regression", ""),
        (steady(0.8), "improved", ""),
        (steady(1.049), "inconclusive", "straddles"),
        (steady(2.0, count=2), "inconclusive", "only 2"),
        (steady(1.3, host=1.25), "inconclusive", "host workload was 25% slower"),
        (steady(3.0, host=1.25), "regression", ""),
        (steady(1.3, load=0.5), "inconclusive", "other processes used 50%"),
        (steady(1.3, clock=1000.0), "inconclusive", "clock was 40% slower"),
        (steady(1.3, clock=1000.0, throttled=True), "inconclusive", "throttled"),
        (steady(1.6, clock=1000.0, throttled=True), "regression", ""),
        (steady(1.3, clock=1400.0, throttled=True), "regression", ""),
        (steady(1.0, host=0.8), "inconclusive", "could hide a slowdown"),
        (steady(1.5, count=3) + steady(1.0, count=3), "inconclusive", ""),
    ],
)
def test_stored_verdicts(new, verdict, words):
    result = judge_stored(one_sitting(steady(1.0, clock=1400.0)), new, 0.05, 1)
    assert result.verdict == verdict and words in result.reason
    assert result.low < result.ratio < result.high


def test_a_speed_up_that_the_host_may_have_given_earns_no_pass():
    # Gordon as it was timed: the baseline while the host was slow, and then with 10% more work.
    times = [2.22, 2.22, 2.35, 2.13, 2.49, 2.27, 2.24, 2.17, 2.19, 2.1, 1.72, 1.82, 1.99]
    hosts = [4.98, 5.87, 8.23, 11.21, 8.73, 5.67, 6.56, 12.2, 6.76, 5.24, 4.89, 4.64, 4.77]

    def judged(hosts):
        samples = [Sample(seconds, host=host) for seconds, host in zip(times, hosts, strict=True)]
        return judge_stored(one_sitting(samples[:10]), samples[10:], 0.05, 5)

    assert judged(hosts).verdict == "inconclusive" and "may be" in judged(hosts).reason
    assert judged([1.0] * 13).passes


@pytest.mark.parametrize("seconds", [1.0, 0.8])
def test_steady_timings_pass_on_an_unsteady_host(seconds):
    old, new = (
        [replace(sample, host=1 + n % 3 / 2) for n, sample in enumerate(side)]
        for side in (steady(1.0), steady(seconds, 3))
    )
    assert judge_stored(one_sitting(old), new, 0.05, 1).verdict == "pass"


@pytest.mark.parametrize(("seconds", "host"), [(1.3, 1.25), (1.0, 0.8)])
def test_a_change_of_the_machine_that_lasts_gets_no_more_of_the_budget(seconds, host):
    def next_measure(count):
        evidence = Evidence(steady(seconds, count, host=host))
        return gate_with(steady(1.0)).next_measure("a/b", evidence, 1)

    assert [next_measure(count) for count in (3, 6, 9)] == [
        Measure.STORED_TIMINGS,
        Measure.STORED_TIMINGS,
        None,
    ]


@pytest.mark.parametrize(
    ("field", "old", "new", "settings", "words"),
    [
        ("compile_seconds", 2.0, 3.0, {}, "compile time +50.0%"),
        ("compile_seconds", 2.0, 3.0, {"compile_threshold": 0.6}, ""),
        ("compile_seconds", 0.02, 0.06, {}, ""),
        ("peak_bytes", 1 << 30, 5 << 28, {}, "peak memory +25.0%"),
        ("peak_bytes", 1 << 30, 5 << 28, {"memory_threshold": 0.3}, ""),
    ],
)
def test_compile_time_and_memory_have_their_own_thresholds(field, old, new, settings, words):
    stored = gate_with(steady(1.0, **{field: old}), **settings)
    paired = gate_with(None, Fingerprint(), **settings)
    pairs = [Pair(1.0, 1.0, **{field: new, f"reference_{field}": old}, fresh=True)] * 3
    for benchmark in (
        stored.benchmark("a/b", Evidence(samples=steady(1.0, **{field: new})), 1),
        paired.benchmark("a/b", paired_evidence(pairs), 1),
    ):
        assert benchmark.verdict == ("regression" if words else "pass")
        assert words in benchmark.reason and benchmark.ratio == pytest.approx(1)


def test_the_longest_pattern_gives_a_benchmark_its_threshold():
    gate = gate_with(steady(1.0), thresholds={"a/b*": 0.3, "a": 0.1})
    assert [gate.threshold(name) for name in ("a/b", "a/c", "z")] == [0.3, 0.1, 0.05]
    assert gate.benchmark("a/b", Evidence(samples=steady(1.2)), 1).verdict == "pass"


def test_an_inconclusive_verdict_says_how_much_more_time_would_settle_it():
    gate, pairs = gate_with(None, Fingerprint()), [Pair(x, 1.0) for x in (0.98, 1.02, 1.06)]
    found = gate.benchmark("b", paired_evidence(pairs, seconds={Measure.REFERENCE_STACK: 10.0}), 1)
    assert found.verdict == "inconclusive" and "more would settle it" in found.reason
    enough = (pairs * 7)[: 3 + round(found.more_seconds / 10)]
    assert gate.benchmark("b", paired_evidence(enough), 1).verdict == "pass"
    assert gate.benchmark("b", paired_evidence(enough[:6]), 1).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("ratios", "queue", "words"),
    [
        ((0.5, 1.0, 2.2), 3.0, "overloaded, with 3.0 busy processes to a core"),
        ((0.5, 1.0, 2.2), 0.5, "its pairs differ by 110%, which is too noisy"),
        ((1.04, 1.049, 1.058), 0.5, "it is too near the threshold"),
    ],
)
def test_a_timing_that_cannot_be_settled_says_why(ratios, queue, words):
    pairs = [Pair(ratio, 1.0, queue=queue) for ratio in ratios]
    assert words in gate_with(None, Fingerprint()).benchmark("b", paired_evidence(pairs), 1).reason


def test_a_decided_benchmark_is_not_measured_again():
    gate = gate_with(None, Fingerprint())
    steps = [
        gate.next_measure("b", paired_evidence([Pair(x, 1.0) for x in ratios]), 1)
        for ratios in ([1.0] * 2, [1.0] * 3, [1.5] * 3, [1.0, 1.05, 1.1])
    ]
    assert steps == [Measure.REFERENCE_STACK, None, None, Measure.REFERENCE_STACK]


@pytest.mark.parametrize(
    ("samples", "source", "verdict", "words"),
    [
        (steady(2.0), "edited", "regression", "b.py has changed since the baseline"),
        (steady(1.3, host=1.25), "edited", "inconclusive", "b.py has changed since the baseline"),
        (steady(2.0), "recorded", "inconclusive", "something that both share"),
        ([*steady(1.0, 1), *steady(3.0, 2)], "recorded", "inconclusive", "both share"),
        (steady(2.0, host=2.0), "recorded", "pass", ""),
    ],
)
def test_a_pair_does_not_clear_what_both_of_its_stacks_share(samples, source, verdict, words):
    gate = gate_with(steady(1.0), Fingerprint())
    gate.baseline.benchmarks["a/b"].sources["b.py"] = "recorded"
    evidence = paired_evidence(
        [Pair(2.0, 2.0)] * 3, samples=samples, reference_sources={"b.py": source}
    )
    found = gate.benchmark("a/b", evidence, 1)
    assert found.verdict == verdict and words in found.reason
    assert gate.next_measure("a/b", evidence, 1) != Measure.REFERENCE_STACK


def test_steps_add_up_against_the_baseline_past_a_newer_reference():
    newer = Fingerprint(packages={"jaxlib": "2"})
    rng = random.Random(0)
    for noise in (0.03, 0.05, 0.08):
        passes = 0
        for _ in range(100):
            old, new = (
                [Sample(mean * rng.lognormvariate(0, noise), 1.0) for _ in range(10)]
                for mean in (1.0, 1.125)
            )
            evidence = paired_evidence([Pair(1.04, 1.0)] * 6, samples=new[:3])
            passes += gate_with(old, newer).benchmark("a/b", evidence, 1).verdict == "pass"
        assert passes <= 1


def test_a_rise_in_memory_counts_only_once_fresh_processes_show_it():
    gate = gate_with(None, Fingerprint())
    shared = [Pair(1.0, 1.0, peak_bytes=2 << 30, reference_peak_bytes=1 << 30)] * 3
    assert gate.benchmark("b", paired_evidence(shared), 1).verdict == "inconclusive"
    assert wants_fresh_processes(shared, GateConfig(), on_cpu=True)
    for peak, verdict in ((2 << 30, "regression"), (1 << 30, "pass")):
        fresh = [replace(pair, peak_bytes=peak, fresh=True) for pair in shared]
        assert gate.benchmark("b", paired_evidence(shared + fresh), 1).verdict == verdict


def test_one_slow_call_in_ten_counts_in_full():
    rounds = [(3.0 if number % 10 == 0 else 1.0, 1.0) for number in range(100)]
    pair = summarise_pair(rounds, Measurement(1.0), Measurement(1.0), 1, live=True, fresh=True)
    found = judge_paired([pair] * 9, 0.05, 1)
    assert (found.verdict, found.ratio) == ("regression", pytest.approx(1.2))
    # One pause of the host is not taken for that, once more pairs have shown no other.
    paused = replace(pair, seconds=1.1)
    even = replace(pair, seconds=1.0, error=0.0)
    verdicts = [judge_paired([paused] + [even] * n, 0.05, 1).verdict for n in (2, 3)]
    assert verdicts == ["inconclusive", "pass"]


@pytest.mark.parametrize(
    ("seconds", "verdict"), [(1.0, "pass"), (1.2, "inconclusive"), (2.0, "regression")]
)
def test_a_first_release_baseline_catches_a_gross_slowdown_and_asks_for_another(seconds, verdict):
    gate = gate_with(steady(1.0, method="trimmed", peak_bytes=1 << 30))
    evidence = Evidence(steady(seconds, 3, peak_bytes=1 << 20))
    found = gate.benchmark("a/b", evidence, 1)
    assert (found.verdict, found.costs) == (verdict, []) and "record it again" in found.reason
    assert gate.next_measure("a/b", evidence, 1) is None


def test_samples_are_compared_only_with_those_on_as_many_cores():
    found = gate_with(steady(1.0)).benchmark("a/b", Evidence(steady(1.0, cores=1)), 1)
    assert found.verdict == "inconclusive" and found.ratio is None


def test_calibration_names_what_is_noisy(tmp_path):
    assert list(resolution.noise_sources(steady(1.0), [Pair(1.0, 1.0)] * 3)) == []
    samples = steady(1.0, load=0.4, clock=900.0, throttled=True) + steady(1.5, host=2, clock=1400.0)
    pairs = [Pair(x, 1.0, error=0.02) for x in (0.9, 1.0, 1.1)]
    assert len(list(resolution.noise_sources(samples, pairs))) == 6
    (tmp_path / "smt").mkdir()
    (tmp_path / "smt" / "active").write_text("1\n")
    assert ["SMT" in line for line in resolution.machine_settings(tmp_path)] == [True]
