"""Elementwise arithmetic, comparison and conversion."""

from collections.abc import Callable

import numpy as np

from .linear import broadcast, move
from .value import FLOATS, Array, Value, format_of, monotone, number, rounded, settled

# In epsilons: twice what a rounding may cost, and as much again for the reference's own.
_ROUNDING = 2
_DIVISION = 4


def _aligned(*operands: Value) -> list[Value]:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return [broadcast(x, shape) for x in operands]


def negative(x: Value) -> Value:
    return settled(-x.mid, x.radius, x.dtype, lambda: True).made_from((x, negative))


def add(a: Value, b: Value) -> Value:
    whole = a.whole and b.whole
    a, b = _aligned(a, b)
    # Charged on the operands and not on the result, which covers any reassociation.
    size, relative = np.abs(a.mid) + np.abs(b.mid), _ROUNDING * format_of(a.dtype).eps
    radius = rounded(a.radius + b.radius, size, relative, a.dtype, whole)
    result = settled(a.mid + b.mid, radius, a.dtype, lambda: ~(a.open | b.open))
    return result.made_from((a, lambda g: g), (b, lambda g: g))


def subtract(a: Value, b: Value) -> Value:
    return add(a, negative(b))


def multiply(a: Value, b: Value) -> Value:
    whole = a.whole and b.whole
    a, b = _aligned(a, b)
    mid = a.mid * b.mid
    radius = a.radius * (np.abs(b.mid) + b.radius) + np.abs(a.mid) * b.radius
    radius = rounded(radius, np.abs(mid), _ROUNDING * format_of(a.dtype).eps, a.dtype, whole)
    # XLA turns a product with a mask into a selection, so zero times NaN may be zero.
    result = settled(mid, radius, a.dtype, lambda: a.signed & b.signed)
    return result.made_from((a, lambda g: multiply(g, b)), (b, lambda g: multiply(g, a)))


def divide(a: Value, b: Value) -> Value:
    """Open where the divisor may be zero, since `x + 0` may become `x` and so lose a sign."""
    a, b = _aligned(a, b)
    mid = a.mid / b.mid
    radius = (a.radius + np.abs(mid) * b.radius) / np.maximum(np.abs(b.mid) - b.radius, 0)
    radius = rounded(radius, np.abs(mid), _DIVISION * format_of(a.dtype).eps, a.dtype)
    result = settled(mid, radius, a.dtype, lambda: ~a.open & b.signed)
    return result.made_from(
        (a, lambda g: divide(g, b)), (b, lambda g: negative(multiply(g, divide(result, b))))
    )


def scaled(x: Value, factor: float) -> Value:
    return multiply(x, number(factor, x.dtype))


def compare(test: Callable[[Array, Array], Array], a: Value, b: Value) -> Value:
    slack = a.radius + b.radius
    unsure = np.isinf(slack) | ((slack > 0) & (np.abs(a.mid - b.mid) <= slack))
    return Value(test(a.mid, b.mid), 0.0, "bool").opened(unsure)


def select(mask: Value, a: Value, b: Value) -> Value:
    return move(lambda x, y: np.where(mask.mid != 0, x, y), a, b).opened(mask.open)


def maximum(a: Value, b: Value) -> Value:
    return _either(np.maximum, np.greater, a, b)


def minimum(a: Value, b: Value) -> Value:
    return _either(np.minimum, np.less, a, b)


def _either(pick: Callable[..., Array], wins: Callable[..., Array], a: Value, b: Value) -> Value:
    a, b = _aligned(a, b)

    def share(g: Value, x: Value, y: Value) -> Value:
        won, tied = (convert(compare(test, x, y), g.dtype) for test in (wins, np.equal))
        return multiply(g, add(won, scaled(tied, 0.5)))

    result = monotone(pick, a, b)
    return result.made_from((a, lambda g: share(g, a, b)), (b, lambda g: share(g, b, a)))


def on_integers(
    function: Callable[[Array, Array], Array], allowed: Callable[[Array], Array]
) -> Callable[[Value, Value], Value]:
    """An integer operation, which is open unless its second operand is `allowed`."""

    def apply(a: Value, b: Value) -> Value:
        defined = allowed(b.mid) & ~(a.open | b.open)
        mid = function(a.mid.astype(np.int64), np.where(defined, b.mid, 1).astype(np.int64))
        return settled(mid, np.where(defined, 0.0, np.inf), a.dtype)

    return apply


def convert(x: Value, dtype: str) -> Value:
    """The number stays unrounded, as XLA may keep excess precision. The radius covers both."""
    if dtype in FLOATS:
        kept = (x.radius == 0) & (x.mid.astype(dtype).astype(np.float64) == x.mid)
        radius = np.where(kept, 0.0, rounded(x.radius, np.abs(x.mid), FLOATS[dtype].eps, dtype))
        result = settled(x.mid, radius, dtype, lambda: True)
        return result.made_from((x, lambda g: convert(g, x.dtype)))
    if x.dtype in FLOATS:
        cut, span = monotone(np.trunc, x), np.iinfo(dtype)
        x = cut.opened(~((x.end(-1) >= span.min) & (x.end(1) <= span.max)))
    return settled(x.mid, x.radius, dtype)
