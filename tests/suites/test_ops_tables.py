"""The checks of the tables accept a right result, and reject one that is a little wrong."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy import stats

from suites.ops.draw import Draw
from suites.ops.dtypes import named, widen
from suites.ops.tables import test_distributions as distributions
from suites.ops.tables import test_matrices as matrices
from suites.ops.tables.device import both_ways
from suites.ops.tables.structural import at_each_index
from suites.ops.tables.test_narrow import DOUBLE_ROUNDING, assert_rounded

FLOAT8 = named("float8_e4m3fn")


@pytest.mark.parametrize(
    ("got", "want", "slack", "accepted"),
    [
        (1.125, 1.1, 0, True),
        (1.0, 1.1, DOUBLE_ROUNDING, False),
        (1.0, 1.063, 0, False),
        (1.0, 1.063, DOUBLE_ROUNDING, True),
        (448, 1000, 0, True),
        (np.nan, 0, 0, False),
        (0, np.nan, 0, False),
    ],
)
def test_a_narrow_float_must_be_rounded_to_nearest(got, want, slack, accepted):
    arguments = np.array([got], float).astype(FLOAT8), np.array([want], float), FLOAT8, [], slack
    if accepted:
        assert_rounded(*arguments)
    else:
        with pytest.raises(AssertionError):
            assert_rounded(*arguments)


@pytest.mark.parametrize(
    ("drawn", "claimed", "accepted"),
    [
        (stats.gamma(0.02), stats.gamma(0.02), True),  # a sixth of it underflows
        (stats.gamma(0.02), stats.gamma(0.022), False),
        (stats.poisson(3), stats.poisson(3), True),
        (stats.poisson(3), stats.poisson(3.2), False),
        (stats.poisson(3.2), stats.poisson(3), False),
    ],
)
def test_a_sample_must_come_from_its_distribution(drawn, claimed, accepted):
    sample = drawn.rvs(distributions.DRAWS, random_state=0).astype(np.float32)
    gap = distributions.distance(sample, claimed.cdf, "float32", hasattr(drawn, "pmf"))
    assert (gap < distributions.CDF_DISTANCE) == accepted


def test_an_inverse_by_the_normal_equations_is_too_inexact():
    draw = Draw(named("float32"), 0, "")
    a = draw.cast(matrices.KINDS["graded"](draw, 3))
    allowed, error = matrices.EPSILONS_PER_ORDER * 3 * 2.0**-23, matrices.ROUTINES["inv"][1]
    assert error(widen(a), np.linalg.inv(a)).max() < allowed
    squared = matrices.adjoint(a) @ a
    assert error(widen(a), np.linalg.pinv(squared) @ matrices.adjoint(a)).max() > allowed


def test_a_fault_of_constants_or_of_the_ends_is_told_apart():
    results = []

    def second_is_wrong(result):
        results.append(result)
        assert len(results) == 1

    backend = SimpleNamespace(device=jax.devices()[0])
    with pytest.raises(AssertionError, match=r"^Only with constant operands"):
        both_ways(abs, [np.float32([-1])], backend, "float32", second_is_wrong)
    with pytest.raises(AssertionError, match=r"^Only at or past an end, with index 8"):
        at_each_index(5, lambda i: np.testing.assert_array_less(i, 5))


def test_draws_that_favour_a_few_values_are_uneven():
    rng = np.random.default_rng(0)
    for span in (229, 2**64 - 3):
        distributions.assert_even(rng.integers(0, span, 200_000, np.uint64), span)
    with pytest.raises(AssertionError, match="more often than others"):
        distributions.assert_even(rng.integers(0, 256, 200_000) % 229, 229)
