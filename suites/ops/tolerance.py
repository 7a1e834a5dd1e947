"""How far a result may be from its reference. The rules are the same on every backend.

A rule maps the reference result, its dtype and the inputs to the error allowed in each element.
Subnormal results may be flushed to zero. Large sums use small whole numbers, which are exact in any
order, so that one lost element shows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .dtypes import kind, limits, widen

Rule = Callable[[Any, np.dtype[Any], Sequence[Any]], Any]

_SINGLE_EPS = float(np.finfo(np.float32).eps)
_HALF_ROUNDINGS = 4


def exact(want: Any, dtype: np.dtype[Any], inputs: Sequence[Any]) -> float:
    """No error at all, and zeros keep their sign."""
    return 0.0


def equal(want: Any, dtype: np.dtype[Any], inputs: Sequence[Any]) -> float:
    """No error at all, but the sign of a zero is free."""
    return 0.0


def ulps(count: float, floor: float = 0.0) -> Rule:
    """`count` epsilons of each element, or of `floor` where a formula cancels near a root."""

    def rule(want: Any, dtype: np.dtype[Any], inputs: Sequence[Any]) -> Any:
        eps, tiny, _ = limits(dtype)
        # Half-precision maths is done in float32, so only the roundings between steps count.
        steps = min(count, _HALF_ROUNDINGS) if dtype.itemsize == 2 else count
        return steps * eps * np.maximum(np.abs(want), floor) + tiny

    return rule


ROUNDED = ulps(1)  # IEEE 754 rounds sums and products correctly
ARITHMETIC = ulps(4)  # a GPU may divide by a reciprocal and a correction
ELEMENTARY = ulps(16)  # room for a vendor's maths library; rounding an exponent y adds abs(y)
CANCELLING = ulps(16, floor=1)
SPECIAL = ulps(256)  # chains of elementary functions
SPECIAL_NEAR_ROOTS = ulps(256, floor=1)


def summed(
    terms: int, magnitude: Callable[..., Any], *, narrow: bool = False, operand_eps: float = 0.0
) -> Rule:
    """The error of adding `terms` numbers in any order. Roundings add like a random walk.

    `magnitude` is the same sum, which is applied to the inputs' absolute values. Half-precision
    sums accumulate in float32 unless `narrow`. `operand_eps` allows for rounded operands (TF32).
    """

    def rule(want: Any, dtype: np.dtype[Any], inputs: Sequence[Any]) -> Any:
        eps, tiny, _ = limits(dtype)
        accumulator = eps if narrow else min(eps, _SINGLE_EPS)
        total = magnitude(*(np.abs(x) if x.dtype.kind in "fc" else x for x in inputs))
        growth = (2 + np.sqrt(terms)) * accumulator + 2 * operand_eps
        return eps * np.abs(want) + growth * np.abs(total) + tiny

    return rule


def normwise(count: float) -> Rule:
    """`count` epsilons of the largest element, for algorithms that mix all their inputs.

    An FFT's error grows with its passes, and a convolution may be a Winograd or an FFT kernel. The
    matrices for linear algebra have a condition number of about 4.
    """

    def rule(want: Any, dtype: np.dtype[Any], inputs: Sequence[Any]) -> Any:
        eps, tiny, _ = limits(dtype)
        return count * eps * np.max(np.abs(want[np.isfinite(want)]), initial=0) + tiny

    return rule


def assert_close(
    got: Any, want: Any, rule: Rule, dtype: np.dtype[Any], inputs: Sequence[Any] = ()
) -> None:
    """Fail, naming the first wrong elements, unless `got` is `want` to `rule` at `dtype`."""
    __tracebackhide__ = True
    got, want = widen(got), widen(want)
    assert got.shape == want.shape, f"shape is {got.shape}, expected {want.shape}"
    with np.errstate(all="ignore"):
        if kind(dtype) in "fc":
            right = _within(got, want, rule(want, dtype, inputs), dtype)
            if rule is exact and kind(dtype) == "f":
                right &= (want != 0) | (np.signbit(got) == np.signbit(want))
        else:
            right = got == want
    if not right.all():
        raise AssertionError(_describe(np.asarray(~right), got, want, inputs))


def _within(got: Any, want: Any, allowed: Any, dtype: np.dtype[Any]) -> Any:
    # The reference is rounded only to see whether it overflows the dtype.
    rounded = widen(want.astype(dtype))
    close = np.isfinite(want) & np.isfinite(got) & (np.abs(got - want) <= allowed)
    return close | (np.isinf(rounded) & (got == rounded)) | (np.isnan(want) & np.isnan(got))


def _describe(wrong: Any, got: Any, want: Any, inputs: Sequence[Any]) -> str:
    lines = [f"{wrong.sum()} of {wrong.size} elements differ from the reference"]
    for position in np.argwhere(wrong)[:4].tolist():
        at = tuple(position)
        given = [x[at].item() for x in inputs if x.shape == got.shape]
        line = f"  at {position}: got {got[at].item()!r}, expected {want[at].item()!r}"
        lines.append(f"{line}, inputs there {given}" if given else line)
    with np.errstate(all="ignore"):
        gaps = np.abs(got[wrong].astype(complex) - want[wrong].astype(complex))
    return "\n".join([*lines, f"  Max absolute difference: {gaps.max():.3g}"])
