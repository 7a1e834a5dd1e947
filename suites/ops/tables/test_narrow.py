"""Arithmetic and conversion in 8 and 4 bits, where every value of a dtype can be tried."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from ..dtypes import NARROW, NARROW_FLOAT, NARROW_INTEGER, kind, limits, widen
from ..tolerance import assert_close, equal
from .device import available, both_ways

pytestmark = pytest.mark.operation

# A backend may compute in float16 and round again. Within this much of a tie, it may go either way.
DOUBLE_ROUNDING = 2.0**-8
PARTNERS = 8


def same(name):
    return getattr(jnp, name), getattr(np, name)


def compare(xp):
    return lambda x, y: xp.stack([x < y, x <= y, x == y, x != y])


# name: (on the device, in NumPy)
UNARY = {name: same(name) for name in ("negative", "abs", "sign")}
BINARY = {name: same(name) for name in ("add", "subtract", "multiply", "maximum", "minimum")}
BINARY["compare"] = compare(jnp), compare(np)
FLOAT_UNARY = {name: same(name) for name in ("floor", "sqrt", "exp", "log", "tanh", "isfinite")}
FLOAT_BINARY = {"divide": same("divide")}
INTEGER_UNARY = {
    "invert": same("invert"),
    "population_count": (lax.population_count, lambda x: sum(x >> n & 1 for n in range(4))),
}
INTEGER_BINARY = {
    "bitwise_and": same("bitwise_and"),
    "bitwise_xor": same("bitwise_xor"),
    "divide": (lax.div, lambda x, y: np.trunc(x / y).astype(np.int32)),
    "remainder": (lax.rem, np.fmod),
    "shift_left": (lax.shift_left, lambda x, y: x << (y & 15)),
    "shift_right": (lax.shift_right_logical, lambda x, y: (x & 15) >> (y & 15)),
}
TABLES = {
    "f": (UNARY | FLOAT_UNARY, BINARY | FLOAT_BINARY),
    "i": (UNARY | INTEGER_UNARY, BINARY | INTEGER_BINARY),
}
ENTRIES = [
    (name, dtype)
    for family, dtypes in (("i", NARROW_INTEGER), ("f", NARROW_FLOAT))
    for table in TABLES[family]
    for name in table
    for dtype in dtypes
]


def bits_of(dtype):
    return 8 if dtype.name.startswith("float8") else 4


def every_value(dtype):
    return np.arange(2 ** bits_of(dtype), dtype=np.uint8).view(dtype)


def representable(want, dtype):
    """Where the dtype can hold the result. Past its range, some backends saturate."""
    if kind(dtype) != "f" or want.dtype == bool:
        return np.ones(want.shape, bool)
    with np.errstate(all="ignore"):
        kept = widen(want.astype(dtype))
    special = (np.isnan(want) & np.isnan(kept)) | (np.isinf(want) & (kept == want))
    return special | (np.abs(want) <= limits(dtype)[2])


def assert_rounded(got, want, dtype, inputs, slack=0.0):
    """`got` is `want` rounded to the dtype, or for an integer dtype wrapped into it."""
    __tracebackhide__ = True
    dtype = want.dtype if want.dtype == bool else dtype
    assert got.dtype == dtype, f"dtype is {got.dtype}, expected {dtype}"
    assert got.shape == want.shape, f"shape is {got.shape}, expected {want.shape}"
    got = widen(got)
    with np.errstate(all="ignore"):
        rounded = widen(want.astype(dtype))
        if slack and kind(dtype) == "f":
            for side in (-slack, slack):
                rounded = np.where(got == widen((want * (1 + side)).astype(dtype)), got, rounded)
    judged = representable(want, dtype)
    given = [widen(x)[judged] for x in inputs if x.shape == want.shape]
    assert_close(got[judged], rounded[judged], equal, rounded.dtype, given)


@pytest.mark.parametrize(("name", "dtype"), ENTRIES)
def test_narrow(name, dtype, backend):
    values = every_value(available(dtype))
    is_float = dtype in NARROW_FLOAT
    unary, binary = TABLES["f" if is_float else "i"]
    on_device, reference = (unary | binary)[name]
    inputs = [values]
    if name in binary:
        drawn = np.random.default_rng(backend.seed).permutation(np.tile(values, PARTNERS))
        x, y = np.tile(values, PARTNERS), drawn
        if len(values) == 16:
            x, y = np.repeat(values, 16), np.tile(values, 16)
        # XLA leaves these two quotients of integers to the backend.
        undefined = (widen(y) == 0) | ((widen(x) == -8) & (widen(y) == -1))
        keep = ~(undefined & (name in ("divide", "remainder") and not is_float))
        inputs = [x[keep], y[keep]]
    with np.errstate(all="ignore"):
        want = reference(*map(widen, inputs))
    slack = DOUBLE_ROUNDING * is_float
    both_ways(
        on_device,
        inputs,
        backend,
        dtype,
        lambda got: assert_rounded(got, want, values.dtype, inputs, slack),
    )


def convert(x, target, backend):
    want = widen(x)
    if kind(target) in "iu" and kind(x.dtype) == "f":
        # Out of the target's range, the result is left to the backend.
        whole = np.trunc(np.nan_to_num(want, nan=1e30, posinf=1e30, neginf=1e30).clip(-1e6, 1e6))
        keep = (np.abs(whole) < 1e6) & (widen(whole.astype(np.int32).astype(target)) == whole)
        x, want = x[keep], whole[keep].astype(np.int32)
    both_ways(
        lambda x: lax.convert_element_type(x, target),
        [x],
        backend,
        "float32",
        lambda got: assert_rounded(
            got, want.astype(float) if kind(target) == "f" else want, target, [x]
        ),
    )


OTHERS = ["float32", "bfloat16", "int32"]


@pytest.mark.parametrize("target", OTHERS, ids="to_{}".format)
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["convert"])
def test_widening(name, dtype, target, backend):
    convert(every_value(available(dtype)), available(target), backend)


@pytest.mark.parametrize("source", OTHERS, ids="from_{}".format)
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["convert"])
def test_narrowing(name, dtype, source, backend):
    """Every value of the dtype, each tie between two, and the nearest sources beside that tie."""
    values = widen(every_value(available(dtype))).astype(float)
    finite = np.unique(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    step = limits(available(source))[0] if source != "int32" else 0
    wanted = np.concatenate([finite, ties, ties * (1 - step), ties * (1 + step)])
    special = values[~np.isfinite(values)] if step else []
    convert(np.concatenate([wanted, special]).astype(available(source)), available(dtype), backend)


@pytest.mark.parametrize("word", ["uint8", "uint32"], ids=["byte", "word"])
@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", ["bitcast_split", "bitcast_join"])
def test_bitcast(name, dtype, word, backend):
    """The first part of a word is its lowest bits."""
    narrow, word = available(dtype), np.dtype(word)
    bits, values = bits_of(narrow), every_value(narrow)
    codes = np.flatnonzero(~np.isnan(widen(values)))  # a NaN need not keep its payload
    count = 8 * word.itemsize // bits
    chosen = np.random.default_rng(backend.seed).choice(codes, (257, count))
    words = (chosen << bits * np.arange(count)).sum(1).astype(word)
    parts = values[chosen] if count > 1 else values[chosen[:, 0]]
    given, want = (words, parts) if name == "bitcast_split" else (parts, words)
    both_ways(
        lambda x: lax.bitcast_convert_type(x, want.dtype),
        [given],
        backend,
        dtype,
        lambda got: assert_rounded(got, widen(want), want.dtype, [given]),
    )
