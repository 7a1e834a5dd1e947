"""The stored gate's error rates on real timings from different hours, with no assumed noise."""

import pytest

from benchmarks.gate.replay import HELD_OUT, OVERLOADED, TUNED_ON, verdicts


@pytest.mark.parametrize("file", [TUNED_ON, HELD_OUT], ids=["tuned on", "held out"])
@pytest.mark.parametrize("fitted", [True, False])
def test_real_timings_keep_the_promised_error_rates(fitted, file):
    unchanged, just_over = (verdicts(factor, fitted=fitted, file=file) for factor in (1.0, 1.0501))
    assert unchanged.total() >= 100
    assert unchanged["regression"] <= 0.01 * unchanged.total()
    assert just_over["pass"] <= 0.05 * just_over.total()


def test_the_fit_decides_where_the_raw_timings_cannot():
    for factor, verdict in ((1.0, "pass"), (1.1, "regression")):
        with_fit, without = (verdicts(factor, fitted=fitted)[verdict] for fitted in (True, False))
        assert with_fit > 3 * without


def test_timings_of_an_overloaded_machine_that_tuned_nothing_give_no_wrong_verdict():
    unchanged, just_over, tripled = (
        verdicts(factor, fitted=False, file=OVERLOADED) for factor in (1.0, 1.0501, 3.0)
    )
    assert unchanged.total() == 48 and unchanged["regression"] == just_over["pass"] == 0
    assert tripled["regression"] >= 24
