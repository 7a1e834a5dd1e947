"""The verdict on a benchmark whose baseline has kept its stack, from made-up evidence."""

import pytest

from harness.gate.evidence import Evidence
from harness.results.records import Measure
from harness.results.run import Pair
from tests.gate.test_rules import gate_with, steady


def judged(ratio, machine, measure=Measure.STACK_AND_SOURCE, **facts):
    """Measure as the gate asks, where the kept stack now takes each of `machine` in turn."""
    gate, evidence = gate_with(steady(1.0)), Evidence(kept=True, **facts)
    while (wanted := gate.next_measure("a/b", evidence, 1)) and evidence.count(wanted) < 20:
        now = machine[min(len(evidence.kept_samples), len(machine) - 1)]
        if wanted == Measure.OUTSIDE_THE_STACK:
            evidence.kept_samples += steady(now, 1)
        else:
            assert wanted == measure
            evidence.pairs[wanted].append(Pair(ratio * now, now))
    return gate.benchmark("a/b", evidence, 1)


DRIVER = {"outside_changes": {"the driver has changed": None}}


@pytest.mark.parametrize(
    ("ratio", "machine", "facts", "verdict", "outside", "sampled"),
    [
        pytest.param(1.0, [1.0], {}, "pass", False, False, id="the pair decides"),
        pytest.param(1.04, [1.04], {}, "pass", False, False, id="unproven drift counts as none"),
        pytest.param(1.0, [1.0], DRIVER, "pass", False, True, id="a harmless driver"),
        pytest.param(1.04, [1.04], DRIVER, "regression", False, True, id="two steps add up"),
        pytest.param(1.0, [1.049], DRIVER, "inconclusive", False, True, id="not bounded"),
        pytest.param(1.0, [1.2], DRIVER, "regression", True, True, id="a slower driver"),
        pytest.param(1.0, [1.2], {}, "regression", True, True, id="an unseen change"),
        pytest.param(1.0, [1.2] * 3 + [1.0], {}, "pass", False, True, id="a slow spell"),
        pytest.param(1.2, [1.2], DRIVER, "regression", False, True, id="the stack comes first"),
    ],
)
def test_the_second_factor(ratio, machine, facts, verdict, outside, sampled):
    found = judged(ratio, machine, **facts)
    assert (found.verdict, found.outside, bool(found.kept_samples)) == (verdict, outside, sampled)


@pytest.mark.parametrize(("ratio", "verdict"), [(1.0, "inconclusive"), (1.2, "regression")])
def test_a_bundled_benchmark_that_has_changed_gates_only_the_stack(ratio, verdict):
    found = judged(ratio, [1.0], Measure.STACK_ALONE, edited="suites/b.py", bundled=True)
    assert found.verdict == verdict
    assert ("record the baseline again" in found.reason) == (verdict == "inconclusive")
