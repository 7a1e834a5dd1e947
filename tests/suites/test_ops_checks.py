"""The checks of the ops suite reject what they should, and its references are right."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from harness.config.loading import load_config
from harness.shared.ids import file_of, within
from suites.ops import dtypes
from suites.ops.case import Case, check
from suites.ops.conftest import QUICK_IN_64_BITS, SECONDARY
from suites.ops.convolution import convolve
from suites.ops.draw import Draw
from suites.ops.threefry import threefry
from suites.ops.tolerance import assert_close, equal, exact, normwise, summed, ulps

F32 = np.dtype("float32")
EPS = 2.0**-23
DOUBLE = Case("double", lambda x: 2 * x, lambda x: 2 * x, lambda d: (d.normal(9),), dtypes.HALF)


def backend(device=None):
    return SimpleNamespace(seed=0, device=device or jax.devices()[0])


@pytest.mark.parametrize(
    ("got", "want", "rule", "accepted"),
    [
        (1 + 4 * EPS, 1, ulps(4), True),
        (1 + 5 * EPS, 1, ulps(4), False),
        (1e-9, 1e-10, ulps(256), False),
        (1e-9, 1e-10, ulps(1, floor=1), True),
        (0, 1e-40, ulps(1), True),
        (np.inf, 1e39, ulps(1), True),
        (np.inf, 1e38, ulps(1), False),
        (-np.inf, np.inf, ulps(1), False),
        (1, np.inf, ulps(1), False),
        (np.nan, 1, ulps(1), False),
        (1, np.nan, ulps(1), False),
        (np.nan, np.nan, exact, True),
        (-0.0, 0.0, exact, False),
        (-0.0, 0.0, equal, True),
        ([1, EPS], [1, 0], normwise(2), True),
        ([np.inf, 5], [np.inf, 1], normwise(2), False),
        ([1], 1, exact, False),
    ],
)
def test_rules(got, want, rule, accepted):
    arguments = np.array(got, float), np.array(want, float), rule, F32
    if accepted:
        assert_close(*arguments)
    else:
        with pytest.raises(AssertionError):
            assert_close(*arguments)


def test_a_sum_is_judged_by_its_terms_not_by_what_is_left_of_them():
    terms = np.array([1e6, -1e6, 1, 0])
    assert_close(1.5, 1.0, summed(4, np.sum), F32, [terms])
    with pytest.raises(AssertionError):
        assert_close(2.5, 1.0, summed(4, np.sum), F32, [terms])


def test_large_integers_are_compared_exactly():
    with pytest.raises(AssertionError):
        assert_close(np.int64(2**60), np.int64(2**60 + 1), ulps(16), np.dtype("int64"))


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: (2 * x).at[-1].add(1), r"1 of 9 elements differ.*\n  at \[8\]"),
        (lambda x: 2 * x.astype(np.float32), "dtype is float32, expected bfloat16"),
        (lambda x: 2 * x[None], r"shape is \(1, 9\)"),
        (lambda x: (3 if x.dtype == jnp.float16 else 2) * x, "^double in float16"),
    ],
)
def test_check_names_what_is_wrong(fn, message, jit):
    check(DOUBLE, backend(), jit=jit)
    with pytest.raises(AssertionError, match=message):
        check(replace(DOUBLE, fn=fn), backend(), jit=jit)


def test_check_refuses_a_result_on_another_device():
    with pytest.raises(AssertionError, match="result is on"):
        check(DOUBLE, backend(device="another"))


@pytest.mark.parametrize("name", dtypes.FLOAT)
def test_inputs_follow_the_seed_and_hold_no_subnormal(name):
    dtype = dtypes.named(name)
    first, again, other = (Draw(dtype, seed, "x").spread(-1, 1).astype(float) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
    assert np.abs(first).min() >= dtypes.limits(dtype)[1]


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # The known answers that are published with Random123.
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_reference(key, counter, expected):
    words = threefry(np.array(key, np.uint32), *np.array(counter, np.uint32)[:, None])
    assert tuple(np.concatenate(words)) == expected


def test_convolution_reference_agrees_with_scipy():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(1, 3, 8, 9)), rng.normal(size=(1, 3, 2, 3))
    want = signal.correlate(x[0], kernel[0], "valid")[:, ::2]
    np.testing.assert_allclose(convolve(x, kernel, (2, 1), [(0, 0)] * 2)[0], want, atol=1e-12)


def collected_ids(size, paths):
    options = ["--backend=cpu", f"--model-size={size}", "--collect-only", "-q"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *paths, *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    return [line for line in done.stdout.splitlines() if "::test_" in line]


def collected(size):
    ids = collected_ids(size, ["suites/ops", "--ignore=suites/ops/tables"])
    return {name.partition("::")[2] for name in ids}


@pytest.mark.slow
def test_the_small_size_leaves_out_only_what_its_tables_say():
    small, medium = collected("small"), collected("medium")

    def ids(table, suffix):
        return {f"{test}[{name}{suffix}]" for test in table for name in table[test].split()}

    assert {name for name in small if name.endswith("-x64]")} == ids(QUICK_IN_64_BITS, "-x64")
    later = {name for name in medium - small if "medium" not in name and "-x64" not in name}
    assert later == ids(SECONDARY, "")


def test_preci_names_tests_that_exist_and_keeps_each_planted_faults_catch(tmp_path):
    only = load_config(folder=tmp_path).tiers["preci"].only
    scopes = only["ops"] + only["models"]
    ids = collected_ids("small", sorted(set(map(file_of, scopes))))
    assert [scope for scope in scopes if not any(within(name, scope) for name in ids)] == []
    found = {name.partition("::")[2] for name in ids if any(within(name, s) for s in scopes)}
    table = (Path(__file__).parents[2] / "benchmarks" / "README.md").read_text()
    catches = set(re.findall(r"\| preci \| `\S+::(\S+)`", table))
    assert len(catches) > 40 and catches <= found
