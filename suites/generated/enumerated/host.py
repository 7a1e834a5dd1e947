"""NumPy under the names of JAX, so that a step's text can be evaluated without a compilation.

It only screens. What disagrees with it is judged against JAX's own eager results, so a mistake
here costs time but raises no alarm. A step that needs a name that is missing here runs in JAX.
"""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..program import Array
from . import dtypes


class _Place:
    """What `x.at[index]` gives. The index applies to one axis."""

    def __init__(self, x: Array, index: Any = None) -> None:
        self._x, self._index = x, index if isinstance(index, tuple) else (index,)

    def __getitem__(self, index: Any) -> "_Place":
        return _Place(self._x, index)

    def _extended(self, mode: str, fill: float = 0) -> tuple[Array, Any]:
        """A copy with a spare row, and an index that sends there whatever is dropped."""
        *whole, index = self._index
        n = self._x.shape[len(whole)]
        spare = np.full_like(self._x.take([0], len(whole)), fill)
        if isinstance(index, slice):
            index = slice(*index.indices(n))
        else:
            index = np.where(index < 0, index + n, index)
            clipped = np.clip(index, 0, n - 1)
            index = clipped if mode == "clip" else np.where(index == clipped, index, n)
        return np.concatenate([self._x, spare], len(whole)), (*whole, index)

    def get(self, mode: str, fill_value: float) -> Array:
        extended, index = self._extended(mode, fill_value)
        return extended[index]

    def _update(self, combine: Any, values: Array, mode: str = "drop") -> Array:
        extended, index = self._extended(mode)
        if combine:
            combine.at(extended, index, values)
        else:
            extended[index] = values
        return extended[(*index[:-1], slice(-1))]

    set = functools.partialmethod(_update, None)
    add = functools.partialmethod(_update, np.add)
    multiply = functools.partialmethod(_update, np.multiply)
    min = functools.partialmethod(_update, np.minimum)
    max = functools.partialmethod(_update, np.maximum)


def _along(axis: int, *ends: int) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(*ends))


def _span(start: Array, length: int, room: int) -> tuple[int, int]:
    first = min(max(int(start) + room * (int(start) < 0), 0), room - length)
    return first, first + length


def _dynamic_slice(x: Array, starts: Sequence[Array], shape: Sequence[int]) -> Array:
    return x[tuple(slice(*span) for span in map(_span, starts, shape, x.shape))]


def _dynamic_update(x: Array, update: Array, start: Array, axis: int) -> Array:
    result = np.array(x)
    result[_along(axis, *_span(start, update.shape[axis], x.shape[axis]))] = update
    return result


def _pad(x: Array, value: Array, padding: Sequence[tuple[int, int, int]]) -> Array:
    for axis, (low, high, gap) in enumerate(padding):
        inner = x.shape[axis] + gap * max(x.shape[axis] - 1, 0)
        before, length = max(low, 0), inner + max(low, 0) + max(high, 0)
        padded = np.full((*x.shape[:axis], length, *x.shape[axis + 1 :]), value, x.dtype)
        padded[_along(axis, before, before + inner, gap + 1)] = x
        x = padded[_along(axis, max(-low, 0), length + min(high, 0))]
    return x


def _fold(x: Any, start: Any, combine: Any, parts: Callable[[Array, Array], Array]) -> Any:
    """`parts` stacks what is to be combined along a new first axis."""
    several = isinstance(x, tuple)
    operands, starts = (x, start) if several else ((x,), (start,))
    stacks = list(map(parts, operands, starts))
    total = tuple(np.full(s.shape[1:], v, s.dtype) for s, v in zip(stacks, starts, strict=True))
    for row in zip(*stacks, strict=True):
        total = combine(total, row) if several else (combine(*total, *row),)
    return total if several else total[0]


def _reduce(x: Any, start: Any, combine: Any, axes: tuple[int, ...]) -> Any:
    def parts(operand: Array, _: Array) -> Array:
        moved = np.moveaxis(operand, axes, range(len(axes)))
        return moved.reshape(np.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])

    return _fold(x, start, combine, parts)


def _reduce_window(x: Any, start: Any, combine: Any, *window: Any) -> Any:
    widths, strides, padding, bases, spreads = window

    def parts(operand: Array, value: Array) -> Array:
        padded = _pad(operand, value, [(*p, b - 1) for p, b in zip(padding, bases, strict=True)])
        spans = [(width - 1) * spread + 1 for width, spread in zip(widths, spreads, strict=True)]
        views = np.lib.stride_tricks.sliding_window_view(padded, spans)
        views = views[tuple(slice(None, None, step) for step in (*strides, *spreads))]
        return np.moveaxis(views.reshape(*views.shape[: operand.ndim], -1), -1, 0)

    return _fold(x, start, combine, parts)


def _cumulative(combine: Any, x: Array, axis: int, reverse: bool) -> Array:
    turn = functools.partial(np.flip, axis=axis if reverse else ())
    return turn(combine.accumulate(turn(x), axis))


def _sort_key_val(keys: Array, values: Array, axis: int) -> tuple[None, Array]:
    return None, np.take_along_axis(values, np.argsort(keys, axis, kind="stable"), axis)


def _top_k(x: Array, count: int) -> tuple[Array, Array]:
    order = np.argsort(~x if x.dtype.kind in "iu" else -x.astype(float), kind="stable")[..., :count]
    return np.take_along_axis(x, order, -1), order


def _take_along_axis(x: Array, indices: Array, axis: int, mode: str) -> Array:
    n = x.shape[axis]
    return np.take_along_axis(x, np.clip(indices + n * (indices < 0), 0, n - 1), axis)


def _take(x: Array, indices: Array, axis: int, mode: str) -> Array:
    n = x.shape[axis]
    return np.take(x, indices % n if mode == "wrap" else np.clip(indices, 0, n - 1), axis)


def _bits_of(x: Array) -> Array:
    """Along a new last axis, the lowest first."""
    stored = np.ascontiguousarray(x).reshape(*x.shape, 1).view(np.uint8)
    return np.unpackbits(stored, -1, dtypes.bits(x.dtype.name), "little")


def _bitcast(x: Array, dtype: str) -> Array:
    old, new = dtypes.bits(x.dtype.name), dtypes.bits(dtype)
    shape = x.shape if new == old else x.shape[:-1] if new > old else (*x.shape, old // new)
    packed = np.packbits(_bits_of(x).reshape(*shape, new), -1, "little")
    return np.ascontiguousarray(packed).view(dtype).reshape(shape)


def _shift_right_logical(x: Array, count: Array) -> Array:
    return x.astype(f"u{x.itemsize}") >> count.astype(f"u{x.itemsize}")


def _divide(x: Array, y: Array) -> Array:
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, y)) // y


_SAME = (
    "arange broadcast_to concatenate conj expand_dims eye fft flip linalg nan_to_num pad repeat "
    "sort split squeeze stack tile transpose tril triu where all any min max copy"
)
_SAME_IN_LAX = (
    "add abs bitwise_and bitwise_or bitwise_xor bitwise_not floor ceil sign square exp expm1 log "
    "log1p sqrt tanh sin cos tan sinh cosh exp2 cbrt conj real imag"
)
_RENAMED_IN_LAX = (
    "sub:subtract mul:multiply neg:negative max:maximum min:minimum eq:equal ne:not_equal lt:less "
    "le:less_equal gt:greater ge:greater_equal is_finite:isfinite pow:power integer_pow:power "
    "asin:arcsin acos:arccos atan:arctan asinh:arcsinh acosh:arccosh atanh:arctanh atan2:arctan2 "
    "rem:fmod optimization_barrier:copy stop_gradient:copy"
)
jnp = SimpleNamespace(
    **{name: getattr(np, name) for name in _SAME.split()},
    asarray=lambda x: SimpleNamespace(at=_Place(x)),
    zeros=lambda shape, dtype: np.zeros(shape, dtypes.widest(dtype)),
    sum=lambda x, axes, _: np.sum(x, axes),
    prod=lambda x, axis, _: np.prod(x, axis),
    roll=lambda x, shift, axis: np.roll(x, int(shift), axis),
    einsum=lambda *operands, precision: np.einsum(*operands),
    take=_take,
    take_along_axis=_take_along_axis,
)
lax = SimpleNamespace(
    **{name: getattr(np, name) for name in _SAME_IN_LAX.split()},
    **{x.split(":")[0]: getattr(np, x.split(":")[1]) for x in _RENAMED_IN_LAX.split()},
    div=_divide,
    bitcast_convert_type=_bitcast,
    population_count=lambda x: _bits_of(x).sum(-1),
    clz=lambda x: (_bits_of(x)[..., ::-1].cumsum(-1) == 0).sum(-1),
    shift_left=np.left_shift,
    shift_right_logical=_shift_right_logical,
    shift_right_arithmetic=lambda x, n: x.astype(f"i{x.itemsize}") >> n.astype(f"i{x.itemsize}"),
    rev=np.flip,
    full=lambda shape, value, dtype: np.full(shape, value, dtypes.widest(dtype)),
    rsqrt=lambda x: 1 / np.sqrt(x),
    logistic=lambda x: 1 / (1 + np.exp(-x)),
    round=lambda x: np.trunc(x + np.copysign(0.5, x)),
    clamp=lambda low, x, high: np.minimum(np.maximum(x, low), high),
    complex=lambda x, y: np.stack([x, y], -1).view(complex)[..., 0],
    argmin=lambda x, axis, _: np.argmin(x, axis),
    argmax=lambda x, axis, _: np.argmax(x, axis),
    cumsum=functools.partial(_cumulative, np.add),
    cumprod=functools.partial(_cumulative, np.multiply),
    cummax=functools.partial(_cumulative, np.maximum),
    cummin=functools.partial(_cumulative, np.minimum),
    broadcasted_iota=lambda _, shape, axis: np.indices(shape, sparse=True)[axis],
    slice_in_dim=lambda x, start, stop, stride, axis: x[_along(axis, start, stop, stride)],
    dynamic_slice=_dynamic_slice,
    dynamic_slice_in_dim=lambda x, at, n, axis: x[_along(axis, *_span(at, n, x.shape[axis]))],
    dynamic_update_slice_in_dim=_dynamic_update,
    pad=_pad,
    reduce=_reduce,
    reduce_window=_reduce_window,
    sort_key_val=_sort_key_val,
    top_k=_top_k,
)
