"""Moving, summing and multiplying matrices. Each bound holds for any order of summation."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .value import FLOATS, HALVES, Array, Value, format_of, rounded, settled

_SINGLE = FLOATS["float32"].eps
_TF32 = 2.0**-10
# Winograd and FFT kernels spread the error of the largest element over the others.
_MIXING = 64


def move(function: Callable[..., Array], *operands: Value) -> Value:
    """For a function that only copies elements, whatever they hold."""

    def pull(place: int, g: Value) -> Value:
        numbered = [
            np.arange(x.mid.size).reshape(x.shape) if n == place else np.full(x.shape, -1)
            for n, x in enumerate(operands)
        ]
        return accumulate(g, function(*numbered), operands[place].shape)

    mid, radius = function(*(x.mid for x in operands)), function(*(x.radius for x in operands))
    sources = ((x, partial(pull, place)) for place, x in enumerate(operands))
    return Value(mid, radius, operands[0].dtype).made_from(*sources)


def broadcast(x: Value, shape: tuple[int, ...]) -> Value:
    return x if x.shape == shape else move(lambda a: np.broadcast_to(a, shape), x)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return move(lambda a: a.reshape(shape), x)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    return move(lambda *arrays: np.stack(arrays, axis), *values)


def _summed(add: Callable[[Array], Array], x: Value, relative: Array) -> Value:
    mid, carried = add(x.mid), add(x.radius)
    radius = rounded(carried, add(np.abs(x.mid)), relative, x.dtype, x.whole)

    def certain() -> Array:
        # Whether infinities of both signs ever meet depends on what was factored out.
        return np.isfinite(carried) & (np.isinf(mid) | (add(np.isnan(x.mid) * 1.0) > 0))

    return settled(mid, radius, x.dtype, certain)


def _wide(terms: int, dtype: str) -> float:
    """The relative error of a sum that is accumulated in float32 at least."""
    eps = format_of(dtype).eps
    return terms * min(eps, _SINGLE) + 2 * eps


def total(x: Value, axes: tuple[int, ...], *, widened: bool = True) -> Value:
    """The sum, with the axes kept."""
    terms = math.prod(x.shape[axis] for axis in axes)
    relative = _wide(terms, x.dtype) if widened else (terms + 2) * format_of(x.dtype).eps
    result = _summed(lambda a: a.sum(axes, keepdims=True), x, relative)
    return result.made_from((x, lambda g: broadcast(g, x.shape)))


def running_total(x: Value, axis: int, reverse: bool) -> Value:
    def add(a: Array) -> Array:
        return np.flip(np.flip(a, axis).cumsum(axis), axis) if reverse else a.cumsum(axis)

    result = _summed(add, x, (add(np.ones(x.shape)) + 2) * format_of(x.dtype).eps)
    return result.made_from((x, lambda g: running_total(g, axis, not reverse)))


def accumulate(x: Value, places: Array, shape: tuple[int, ...]) -> Value:
    """Add each element to its flat place in an array of zeros. Those at place -1 are dropped."""
    bins = np.ravel(places) + 1

    def add(a: Array) -> Array:
        return np.bincount(bins, np.ravel(a), math.prod(shape) + 1)[1:].reshape(shape)

    terms = add(np.ones(x.shape))
    if terms.max() <= 1:
        result = Value(add(x.mid), add(x.radius), x.dtype)
    else:
        result = _summed(add, x, (terms + 2) * format_of(x.dtype).eps)
    zero = Value(0.0, 0.0, x.dtype)
    return result.made_from((x, lambda g: move(lambda a, z: np.append(a, z)[places], g, zero)))


def matmul(a: Value, b: Value, dtype: str, *, highest: bool, mixing: bool = False) -> Value:
    """Stacks of matrices. Below the highest precision, float32 operands may be cut to TF32."""
    left, right = (np.where(np.isfinite(x.mid), x.mid, 0.0) for x in (a, b))
    left_radius, right_radius = (np.where(x.open, 0.0, x.radius) for x in (a, b))
    size = np.abs(left) @ np.abs(right)
    radius = np.zeros_like(size)
    if left_radius.any() or right_radius.any():
        radius = left_radius @ (np.abs(right) + right_radius) + np.abs(left) @ right_radius
    relative, whole = _wide(a.shape[-1], dtype), a.whole and b.whole and not mixing
    if a.dtype == "float32" and not highest:
        relative += 2 * _TF32
        whole = whole and max(np.abs(left).max(), np.abs(right).max()) <= 1 / _TF32
    radius = rounded(radius, size, relative, dtype, whole)
    if mixing:
        cut = dtype in HALVES or (dtype == "float32" and not highest)
        eps = format_of(dtype).eps
        radius = radius + (2 * max(eps, _TF32) if cut else _MIXING * eps) * size.max()

    def pull(x: Value, y: Value) -> Value:
        return matmul(x, y, dtype, highest=highest, mixing=mixing)

    def certain() -> Array:
        # As in a product of two numbers, zero times NaN may be zero.
        met = (np.isnan(a.mid) * 1.0) @ b.signed + a.signed @ (np.isnan(b.mid) * 1.0)
        return not mixing and met > 0

    rows, columns = (x.open | ~np.isfinite(x.mid) for x in (a, b))
    unusual = rows.any(-1, keepdims=True) | columns.any(-2, keepdims=True)
    mid = np.where(unusual.any() if mixing else unusual, np.nan, left @ right)
    result = settled(mid, radius, dtype, certain)
    return result.made_from(
        (a, lambda g: pull(g, _transposed(b))), (b, lambda g: pull(_transposed(a), g))
    )


def _transposed(x: Value) -> Value:
    return move(lambda a: np.swapaxes(a, -1, -2), x)
