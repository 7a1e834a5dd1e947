"""An array, with the distance from each element at which a correct backend's may lie."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Array = Any
Pull = Callable[["Value"], "Value"]
"""From the cotangent of a result to that of one operand."""


@dataclass(frozen=True)
class Format:
    eps: float
    floor: float
    """The absolute error of any rounding, which covers flushed subnormals."""
    limit: float
    """Nothing is claimed of larger numbers."""
    exact: float
    """Whole numbers up to here add and multiply without error, in any order."""


# Floors and limits are about the square roots of the true ones, so that a product that is
# reassociated can neither overflow nor underflow.
FLOATS = {
    "float64": Format(2.0**-52, 1e-150, 1e150, 2.0**51),
    "float32": Format(2.0**-23, 1e-18, 1e18, 2.0**22),
    "bfloat16": Format(2.0**-7, 1e-18, 1e18, 2.0**6),
    "float16": Format(2.0**-10, 2.0**-12, 250.0, 2.0**9),
}
HALVES = ("bfloat16", "float16")
INTEGERS = ("int32", "int8", "uint8")
_WHOLE = Format(0.0, 1.0, 2.0**52, 2.0**52)

_serials = itertools.count()


def format_of(dtype: str) -> Format:
    return FLOATS.get(dtype, _WHOLE)


class Value:
    """An element is a number and a radius, or else one of two things.

    It is *special* if it must be that very infinity or NaN: the radius is then 0. It is *open* if
    it may be anything, NaN included: the radius is then infinite, and the number 0.
    """

    def __init__(self, mid: Array, radius: Array, dtype: str) -> None:
        self.mid = np.asarray(mid, np.float64)
        self.radius = np.broadcast_to(np.asarray(radius, np.float64), self.mid.shape)
        self.dtype = dtype
        self.shape: tuple[int, ...] = self.mid.shape
        self.serial = next(_serials)
        self.traced = False
        """Whether a derivative is being taken with respect to something that it depends on."""
        self.sources: tuple[tuple[Value, Pull], ...] = ()

    @cached_property
    def whole(self) -> bool:
        """Whether it holds only whole numbers, all without error."""
        if self.dtype not in FLOATS:
            return True
        return not self.radius.any() and bool((self.mid == np.rint(self.mid)).all())

    @property
    def open(self) -> Array:
        return np.isinf(self.radius)

    @property
    def signed(self) -> Array:
        """Where it is certainly not zero, and has a certain sign or is NaN."""
        return ~(np.abs(self.mid) <= self.radius)

    def end(self, side: int) -> Array:
        """The lower (-1) or upper (1) end of each element's range; NaN where it is open."""
        return np.where(self.open, np.nan, self.mid + side * self.radius)

    def made_from(self, *sources: tuple[Value, Pull]) -> Value:
        if any(operand.traced for operand, _ in sources):
            self.traced, self.sources = True, sources
        return self

    def opened(self, where: Array) -> Value:
        """The same, but with no claim about these elements."""
        if not np.any(where):
            return self
        mid, radius = np.where(where, 0.0, self.mid), np.where(where, np.inf, self.radius)
        return Value(mid, radius, self.dtype).made_from((self, lambda g: g))


def number(value: float, dtype: str) -> Value:
    return Value(value, 0.0, dtype)


def unknown(shape: tuple[int, ...], dtype: str) -> Value:
    return Value(np.zeros(shape), np.inf, dtype)


def rounded(radius: Array, size: Array, relative: Array, dtype: str, whole: bool = False) -> Array:
    """The radius after roundings that cost `relative` times `size` in all."""
    form = format_of(dtype)
    error = relative * (size + radius) + form.floor
    return radius + (np.where(size <= form.exact, 0.0, error) if whole else error)


def settled(
    mid: Array, radius: Array, dtype: str, certain: Callable[[], Array] = lambda: False
) -> Value:
    """An operation's result. `certain` says where an infinity or a NaN in it can be relied on."""
    usual = np.abs(mid) + radius <= format_of(dtype).limit
    if dtype not in FLOATS:
        usual &= radius == 0
    if dtype in INTEGERS:  # XLA assumes no overflow: it drops the `abs` from abs(x * x)
        usual &= (np.iinfo(dtype).min <= mid) & (mid <= np.iinfo(dtype).max)
    if usual.all():
        return Value(mid, radius, dtype)
    special = ~np.isfinite(mid) & (dtype in FLOATS and certain())
    radius = np.where(usual, radius, np.where(special, 0.0, np.inf))
    return Value(np.where(usual | special, mid, 0.0), radius, dtype)


def same(a: Array, b: Array) -> Array:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def monotone(function: Callable[..., Array], *operands: Value) -> Value:
    """For a function that rounds nothing, passes NaN on, and moves one way with its operands."""
    mid = function(*(x.mid for x in operands))
    dtype = operands[0].dtype
    if not any(x.radius.any() for x in operands):
        return settled(mid, 0.0, dtype, lambda: True)
    low, high = (function(*(x.end(side) for x in operands)) for side in (-1, 1))
    radius = np.maximum(np.abs(low - mid), np.abs(high - mid))
    return settled(mid, radius, dtype, lambda: same(low, mid) & same(high, mid))


def wrong(got: Array, want: Value) -> Array:
    """The elements that no correct backend gives."""
    return ~(want.open | same(got, want.mid) | (np.abs(got - want.mid) <= want.radius))
