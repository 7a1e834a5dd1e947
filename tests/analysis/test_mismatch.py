"""A known failure, or one that the base has too, is excused only while it is not far worse."""

import unittest

import jax.numpy as jnp
import numpy as np
import pytest

from harness.analysis import known_edit
from harness.analysis.known import KnownFailure, KnownFailures, read_entries
from harness.analysis.upgrade import compare_with_old
from harness.results.run import Case
from suites.ops.tolerance import _describe
from tests.made_up import XPU, night


def ops(value):
    got, want = np.array([1.000001] * 5 + [value]), np.ones(6)
    raise AssertionError(_describe(got != want, got, want, []))


def equal(value):
    assert np.float64(value) == 1.0


def approx(value):
    assert value == pytest.approx(1.0, abs=1e-9)


def small(value):
    assert abs(jnp.float32(value) - 1) < 1e-9


def close(value):
    assert np.allclose([value, 2.0], [1.0, 2.0], rtol=1e-9)


def worded(value):
    assert value == 1, f"the energy is {value}"


CHECKS = {
    "allclose": lambda value: np.testing.assert_allclose([value, 2], [1, 2], rtol=1e-9),
    "array_equal": lambda value: np.testing.assert_array_equal([value], [1]),
    "almost": lambda value: unittest.TestCase().assertAlmostEqual(value, 1.0),
    **{check.__name__: check for check in (ops, equal, approx, small, close, worded)},
}


def failure(check, value, name="t.py::a"):
    with pytest.raises(AssertionError) as caught:
        CHECKS[check](value)
    return Case(name, "failed", message=caught.exconly(tryshort=True))


@pytest.mark.parametrize("check", CHECKS)
def test_a_new_entry_excuses_a_like_mismatch_and_no_far_worse_one(tmp_path, check):
    file, old = tmp_path / "known.toml", night(0, [failure(check, 1.000001)])
    known_edit.add(old, file, "", "")
    known = KnownFailures(read_entries(file), XPU)
    values = {1.000003: True, float("nan"): False, float("inf"): False, 1e30: False, -1e30: False}
    values |= {} if check in ("close", "worded") else {1.001: False}  # those state no difference
    for value, excused in values.items():
        case = failure(check, value)
        assert bool(known.expecting(case.id, case.message)) is excused, case.message
        upgrade = compare_with_old(night(1, [case]), old).upgrade
        assert (upgrade.already_broken if excused else upgrade.newly_broken) == [case.id]


def test_one_test_that_is_far_off_does_not_widen_the_bound_of_another(tmp_path):
    file = tmp_path / "known.toml"
    cases = [failure("allclose", 1.000002), failure("allclose", np.nan, "t.py::b")]
    known_edit.add(night(0, cases), file, "", "")
    bounds = {entry.tests[0]: entry.max_difference for entry in read_entries(file)}
    assert bounds == {"t.py::a": 1e-4, "t.py::b": float("inf")}
    said = KnownFailures(read_entries(file), XPU).why_not("t.py::a", failure("allclose", 3).message)
    assert said == "Its known failure allows a difference of 0.0001, and this one is 2."


def test_an_entry_with_no_bound_still_excuses_and_is_warned_of(project):
    project.write("test_a.py", "def test_a(): assert 1e30 == 1.0")
    project.write("known-failures.toml", '[[failure]]\ntests="*"\nerror="assert"\nreason="r"')
    done = project.run("test_a.py")
    assert done.code == 0 and "`max_difference = 1e+31` for test_a.py::test_a" in done.out


@pytest.mark.parametrize("error", ["complex128", "128", "[3, 4]", "/opt/lib/x.so"])
def test_an_error_that_is_only_placeholders_matches_literally(error):
    known = KnownFailures([KnownFailure(["t"], "r", error)], XPU)
    assert known.expecting("t", f"TypeError: no {error} here")
    assert not known.expecting("t", "TypeError: no float32, 7, [5] or /usr/lib/y.so here")
