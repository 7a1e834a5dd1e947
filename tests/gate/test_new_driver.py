"""A change outside the stack is held to what earlier nights have shown of the kept stack."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.gate.driver import Site, sign_off
from harness.analysis.verdict import with_verdict
from harness.config.settings import GateConfig
from harness.gate.baseline import Baseline, BaselineEntry, Recording, node_key
from harness.gate.evidence import Evidence
from harness.gate.rules import Gate
from harness.gate.variation import pooled, variation_of
from harness.history.sittings import read_sittings
from harness.history.store import History
from harness.report.facts import timings_proved
from harness.results.records import Measure
from harness.results.run import Benchmark, Case, Pair, Request, Sample
from tests.made_up import A100, night, saved

NEW = replace(A100, driver={"nvidia": "560"})
SAMPLES = [Sample(1 + 0.03 * (-1) ** n, 1.0, method="mean") for n in range(10)]
BASELINE = Baseline(
    2, {"r": Recording("", "", A100)}, {name: BaselineEntry("r", SAMPLES) for name in "ab"}
)


def pairs(seconds, count=4):
    return [Pair(s, s, method="mean") for s in (seconds * 1.02, seconds / 1.02)] * (count // 2)


def save(reports, day, seconds, stack=A100, **more):
    benchmarks = [Benchmark(name, "pass", pairs=pairs(seconds)) for name in "ab"]
    run = night(day, benchmarks, stack, **{"kept_pairs": True, "baseline_runs": ["r"], **more})
    saved(reports, replace(run, id=f"{stack.host}-{day}"))


def judged(reports, day, seconds, stack=NEW, noisy=()):
    started = night(day, []).started
    nights = read_sittings(History(reports), BASELINE, stack, started)
    gate = Gate(GateConfig(), BASELINE, node=node_key(stack.host), nights=lambda: nights)
    evidence = {
        name: Evidence(
            pairs={Measure.STACK_AND_SOURCE: pairs(seconds * (1.04 if name in noisy else 1), 20)},
            kept_samples=SAMPLES,
            kept=True,
            outside_changes={"the driver has changed": None},
        )
        for name in "ab"
    }
    benchmarks, tier = gate.judge_all(evidence)
    items = [Case("t", "passed"), *benchmarks.values()]
    return with_verdict(night(day, items, stack, tier_timing=tier), [])


def two_weeks(reports, wobble=0.005, **more):
    for day in range(14):
        save(reports, day, 1 + wobble * (-1) ** day, **more)


def test_two_weeks_of_nights_decide_what_one_recording_cannot(tmp_path):
    assert judged(tmp_path, 14, 1.0).verdict == "undecided"
    two_weeks(tmp_path)
    assert judged(tmp_path, 14, 1.0).verdict == "pass"
    slower = judged(tmp_path, 14, 1.1)
    assert slower.verdict == "fail" and all(b.outside for b in slower.benchmarks)
    assert slower.benchmarks[0].reference_seconds == pytest.approx(1, abs=0.001)
    partly = judged(tmp_path, 14, 1.0, noisy="b")
    assert partly.verdict == "undecided"
    assert "1 of 2 benchmarks proved" in timings_proved(partly)
    assert "No inconclusive one is more than 5.5%" in timings_proved(partly)


@pytest.mark.parametrize(
    "unlike",
    [
        {"outside_changes": ["libcuda has changed"]},
        {"baseline_runs": ["another"]},
        {"request": Request(["nightly"], pull_request=True)},
        {"against": A100},
        {"stack": replace(A100, host="another")},
    ],
)
def test_nights_that_cannot_stand_for_today_teach_nothing(tmp_path, unlike):
    two_weeks(tmp_path, **unlike)
    assert judged(tmp_path, 14, 1.0).verdict == "undecided"


def test_a_fast_day_hides_no_slowdown_where_days_differ(tmp_path):
    two_weeks(tmp_path, wobble=0.025)
    run = judged(tmp_path, 14, 0.98)
    assert {b.verdict for b in run.benchmarks} == {"pass"} and run.verdict == "undecided"


def test_nodes_with_the_old_driver_stand_in_for_history(tmp_path):
    two_weeks(tmp_path, wobble=0.04)
    for number in range(8):  # today, the whole cluster is 4% slower
        save(tmp_path, 13.8, 1.04 + 0.003 * (-1) ** number, replace(A100, host=f"old{number}"))
    assert judged(tmp_path, 14, 1.04).verdict == "pass"
    assert judged(tmp_path, 14, 1.12).verdict == "fail"
    assert judged(tmp_path, 14, 1.085).verdict == "undecided"
    for number in range(3):
        upgraded = replace(NEW, host=f"new{number}")
        save(tmp_path, 13.9, 1.045, upgraded, outside_changes=["the driver has changed"])
    assert judged(tmp_path, 14, 1.085).verdict == "pass"
    assert judged(tmp_path, 14, 1.2).verdict != "pass"


def test_a_noisy_benchmark_borrows_no_steadiness_from_the_others():
    rng = random.Random(0)

    def drawn(days):
        levels = (rng.gauss(0, days) for _ in range(14))
        return variation_of(
            {str(n): [rng.gauss(x, 0.01) for _ in "abc"] for n, x in enumerate(levels)}
        )

    own = {str(number): drawn(0.01) for number in range(30)} | {"noisy": drawn(0.04)}
    shared = pooled(own)
    assert shared["noisy"].between.value == own["noisy"].between.value
    assert shared["0"].between.freedom > 2 * own["0"].between.freedom


@pytest.mark.parametrize(
    ("days", "first", "others", "least", "never"),
    [
        (0.01, 1.0, 1.0, {"accept": 4}, "reject"),
        (0.01, 1.1, 1.0, {"reject": 5}, "accept"),
        (0.03, 1.0, 1.0, {}, "reject"),
        (0.03, 1.06, 1.06, {}, "accept"),
    ],
)
def test_simulated_sign_offs(days, first, others, least, never):
    rng, site = random.Random(0), Site(benchmarks=12, days=days)
    answers = Counter(sign_off(site, first, others, rng)[0] for _ in range(5))
    assert not answers[never] and answers >= Counter(least)
