"""The verdict on one output, given how far it moves on the old stack."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.shared.outputs import Spread
from harness.shared.tolerance import Rule, judge, spread_between, widest
from harness.shared.values import of_array, of_texts

EPS = np.finfo(np.float32).eps


def noisy(array, size, seed):
    noise = np.random.default_rng(seed).normal(size=array.shape)
    return (array * (1 + size * noise)).astype(array.dtype)


def verdict(old, new, noise=EPS, rule=None):
    old = np.asarray(old)
    spreads = [spread_between(of_array(old), of_array(noisy(old, noise, n))) for n in range(3)]
    spread = widest(widest(*spreads[:2]), spreads[2])
    return judge("x", of_array(old), of_array(np.asarray(new)), spread, rule or Rule()).verdict


@given(st.integers(10, 10_000), st.sampled_from([1, 5, 1000]), st.integers(0, 12))
def test_rounding_is_never_a_change(seed, size, decades):
    random = np.random.default_rng(seed)
    old = (random.normal(size=size) * 10.0 ** random.uniform(-decades, 0, size)).astype("f4")
    assert verdict(old, noisy(old, 3 * EPS, seed + 1)) in ("identical", "within-rounding")


@pytest.mark.parametrize("fault", ["one large", "one small", "flushed", "nan", "sign"])
def test_a_fault_in_one_element_of_many_is_a_change(fault):
    old = np.geomspace(1e-12, 1, 100_000).astype("f4")
    new = noisy(old, EPS, 9)
    place, value = {
        "one large": (-5, old[-5] * 1.001),
        "one small": (7, old[7] * 1.01),
        "flushed": (7, 0),
        "nan": (500, np.nan),
        "sign": (0, -old[0]),
    }[fault]
    new[place] = value
    assert verdict(old, new) == "changed"


def test_small_differences_of_large_terms_may_move_as_far_as_the_terms():
    a, b = np.random.default_rng(0).normal(size=(2, 10_000)).astype("f4")
    old, *others = (noisy(a, EPS, n) - noisy(b, EPS, n + 10) for n in range(3))
    spread = spread_between(of_array(old), of_array(others[0]))
    assert (
        judge("x", of_array(old), of_array(others[1]), spread, Rule()).verdict == "within-rounding"
    )


def test_chaos_is_too_sensitive_until_a_difference_dwarfs_it():
    old = np.linspace(1, 2, 50, dtype="f4")
    assert verdict(old, noisy(old, 2e-3, 9), noise=1e-3) == "too-sensitive"
    assert verdict(old, old * 3, noise=1e-3) == "changed"


def test_what_differs_by_itself_changes_only_by_a_nan():
    old, clock = of_array(np.array([1.0])), Spread(0.01, repeatable=False)
    assert judge("x", old, of_array(np.array([50.0])), clock, Rule()).verdict == "too-sensitive"
    assert judge("x", old, of_array(np.array([np.nan])), clock, Rule()).verdict == "changed"


def test_a_missing_output_or_another_shape_is_a_change():
    old = of_array(np.zeros((2, 3)))
    assert judge("x", old, None, Spread(), Rule()).verdict == "changed"
    assert "[3, 2]" in judge("x", old, of_array(np.zeros((3, 2))), Spread(), Rule()).note


def test_whole_numbers_must_be_equal_however_large():
    assert verdict(np.int64([2**60]), np.int64([2**60 + 1]), noise=0) == "changed"


def test_doubles_get_the_tolerance_of_the_precision_that_computed_them():
    old, new = np.array([1 / 3]), np.array([np.float32(1 / 3)], float)
    assert verdict(old, new, noise=0) == "changed"
    assert verdict(old, new, noise=0, rule=Rule(single_precision=True)) == "within-rounding"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.123456", "0.123457", "within-rounding"),
        ("0.123456", "0.123459", "changed"),
        ("0.97", "0.96", "too-sensitive"),
        ("0.97", "0.94", "changed"),
        ("153", "154", "changed"),
        ("True", "False", "changed"),
    ],
)
def test_printed_numbers_may_differ_in_their_last_digit(old, new, expected):
    assert judge("x", of_texts([old]), of_texts([new]), Spread(), Rule()).verdict == expected


def test_rtol_and_atol_override_the_spread():
    assert verdict([1.0], [1.01], rule=Rule(rtol=0.02)) == "within-rounding"
    assert verdict([1.0], [1.01], noise=0.1, rule=Rule(atol=0.001)) == "changed"


def test_with_no_spread_a_difference_is_not_called_a_change():
    found = judge("x", of_array(np.ones(3)), of_array(np.full(3, 2.0)), None, Rule())
    assert found.verdict == "too-sensitive"
