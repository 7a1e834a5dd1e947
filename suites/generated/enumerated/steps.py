"""A step is one operation on the array `x`, as a line of JAX. This is how steps are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ..choices import Choices
from ..program import Shape, require
from . import dtypes

ANY = "biufcnq"
REAL = "iufnq"
NUMBERS = "iufcnq"

Rule = Literal[
    "move", "order", "discrete", "choice", "bits", "sum", "smooth", "function", "convert", "none"
]
"""How far a step's result on floats is specified. On integers it always is, unless by `none`.

move      each element is one of the operands' elements
order     so too, but found by comparing, so there must be no NaN
discrete  it jumps, so the operand must be exact
choice    it jumps, and there must be no NaN
bits      so too, and it can see the sign of a zero
sum       a sum of products, which is exact for small numbers
smooth    it rounds, and a small change of the operands makes a small change in it
function  so too, and for exact real operands it is specified even at a pole
convert   a change of dtype
none      correct backends may differ in any way
"""
Role = Literal["value", "index", "divisor", "shift"]


@dataclass(frozen=True)
class Operand:
    name: str
    shape: Shape
    dtype: str
    role: Role = "value"
    limit: int = 0
    """For an index: how many values are in range."""


@dataclass(frozen=True)
class Step:
    text: str
    """An expression in `x` and the operands' names."""
    operands: tuple[Operand, ...]
    shape: Shape
    dtype: str
    rule: Rule
    terms: int
    """For a sum: the most products in one element."""
    degree: int
    """For a sum: the most factors in one product."""


@dataclass
class Draft:
    """What a step is made from: the type of `x`, and random choices."""

    choose: Choices
    shape: Shape
    dtype: str
    letter: str
    """The start of its operands' names."""
    overlap: bool
    """Whether to take operands from `x` itself, where that can be done."""
    x64: bool
    operands: list[Operand] = field(default_factory=list)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def axis(self, least: int = 0) -> tuple[int, int]:
        """One that is at least this long, and its length."""
        axes = [axis for axis, length in enumerate(self.shape) if length >= least]
        require(axes)
        axis = self.choose.one_of(axes)
        return axis, self.shape[axis]

    def along(self, axis: int, *lengths: int) -> Shape:
        """The shape of `x`, with these lengths in place of one axis."""
        return (*self.shape[:axis], *lengths, *self.shape[axis + 1 :])

    def part(self, length: int) -> int:
        """From 1 to `length`, with both ends favoured."""
        return self.choose.one_of([1, length, *[self.choose.between(1, length - 1)] * 4])

    def any_dtype(self) -> str:
        tables = [dtypes.USUAL, dtypes.WIDE if self.x64 else dtypes.USUAL, dtypes.NARROW]
        table = self.choose.one_of(tables)
        return (
            self.choose.weighted(table) if table is dtypes.NARROW else self.choose.one_of([*table])
        )

    def operand(self, shape: Shape, dtype: str = "", role: Role = "value", limit: int = 0) -> str:
        name = f"{self.letter}{len(self.operands)}"
        self.operands.append(Operand(name, shape, dtype or self.dtype, role, limit))
        return name

    def index(self, shape: Shape, limit: int) -> str:
        return self.operand(shape, "int32", "index", limit)

    def value(self, shape: Shape) -> str:
        """An array of the dtype of `x`: a part of `x`, one number throughout, or an operand."""
        own, splat = self.choose.chance(0.15) or self.overlap, self.choose.chance(0.2)
        number = self.choose.one_of([0, 1, 1, 2])
        if own and len(shape) == self.rank and all(map(int.__le__, shape, self.shape)):
            return self.piece(shape)
        if splat and self.dtype not in ("int2", "float8_e8m0fnu"):
            return f'lax.full({shape}, {number}, "{self.dtype}")'
        return self.operand(shape)

    def piece(self, shape: Shape) -> str:
        """A slice of `x` of this shape. If that is all of it, it is mostly reversed."""
        if shape == self.shape:
            return f"lax.rev(x, [{self.axis()[0]}])" if shape and self.choose.chance(0.7) else "x"
        starts = [self.choose.between(0, a - b) for a, b in zip(self.shape, shape, strict=True)]
        return f"x[{', '.join(f'{a}:{a + n}' for a, n in zip(starts, shape, strict=True))}]"

    def step(
        self,
        text: str,
        shape: Shape | None = None,
        dtype: str = "",
        rule: Rule = "move",
        terms: int = 1,
        degree: int = 1,
    ) -> Step:
        """The result has the shape and dtype of `x`, unless others are given."""
        shape = self.shape if shape is None else shape
        require(min(shape, default=0) >= 0)
        return Step(text, tuple(self.operands), shape, dtype or self.dtype, rule, terms, degree)


Make = Callable[[Draft], Step]


@dataclass(frozen=True)
class Maker:
    name: str
    family: str
    """What a compiler is likely to treat alike."""
    kinds: str
    """The `dtypes.kind`s of `x` that it takes."""
    make: Make


class Makers(list[Maker]):
    def add(self, family: str, kinds: str = ANY) -> Callable[[Make], Make]:
        """A decorator that lists a function under its own name."""

        def listed(make: Make) -> Make:
            self.append(Maker(make.__name__.rstrip("_"), family, kinds, make))
            return make

        return listed


def at(axis: int, index: str) -> str:
    """A subscript that indexes one axis."""
    return f"[{':, ' * axis}{index}]"
