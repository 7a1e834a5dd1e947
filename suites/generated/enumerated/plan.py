"""A program before it is written out: its input, its steps, and the way in which it is run."""

import math
import string
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..choices import Choices
from ..program import Shape, require
from . import combining, dtypes, library, movement, pointwise
from .steps import Draft, Operand, Step

MAKERS = {
    maker.name: maker
    for module in (movement, pointwise, combining, library)
    for maker in module.MAKERS
}
MAX_SIZE = 1 << 14
MAX_RANK = 14
MEMBERS = 3
"""How many times `vmap`, `scan` and `repeated` apply the steps."""

MAPPED = ("vmap", "scan")
DERIVATIVES = ("jvp", "vjp", "transposed vjp")
Passing = Literal["", "constant", "constant operands", "donated"]


@dataclass(frozen=True)
class Plan:
    """Making one raises InvalidError if its parts do not fit together."""

    shape: Shape
    dtype: str
    recipe: tuple[tuple[str, int], ...]
    """Each step's name, and the seed of its choices."""
    seed: int = 0
    """For the data, and for the choices of the form."""
    x64: bool = False
    overlap: bool = False
    two_results: bool = False
    """The first step's result is returned too, so it can be neither fused away nor overwritten."""
    wrappers: tuple[str, ...] = ()
    """Control flow that must not change the result, from the inside out."""
    transform: str = ""
    passing: Passing = ""
    sharded: bool = False
    unoptimized: bool = False

    def __post_init__(self) -> None:
        last = self.steps[-1]
        if self.transform == "repeated":
            require((last.shape, last.dtype) == (self.shape, self.dtype))
        if self.transform in DERIVATIVES:
            require({self.dtype, last.dtype} <= {"float32", "float64"})
            # JAX has no transpose of a while loop.
            require(self.transform == "jvp" or not {"loop", "converged_loop"} & {*self.wrappers})
        require(not (self.transform and (self.two_results or "callback" in self.families)))
        require(not (self.sharded and "callback" in self.families))

    @cached_property
    def steps(self) -> list[Step]:
        steps, shape, dtype = [], self.shape, self.dtype
        for letter, (name, seed) in zip(string.ascii_lowercase, self.recipe, strict=False):
            require(dtypes.kind(dtype) in MAKERS[name].kinds)
            draft = Draft(Choices(seed), shape, dtype, letter, self.overlap, self.x64)
            steps.append(MAKERS[name].make(draft))
            shape, dtype = steps[-1].shape, steps[-1].dtype
            require(math.prod(shape) <= MAX_SIZE and len(shape) <= MAX_RANK)
        require(steps)
        return steps

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.recipe]

    @property
    def families(self) -> list[str]:
        return [MAKERS[name].family for name in self.names]

    @property
    def dtypes(self) -> list[str]:
        """Of the input, and of each step's result."""
        return [self.dtype, *(step.dtype for step in self.steps)]

    @cached_property
    def operands(self) -> list[Operand]:
        """The parameters of the function that applies the steps."""
        own = (operand for step in self.steps for operand in step.operands)
        return [Operand("x", self.shape, self.dtype), *own]

    @cached_property
    def axes(self) -> list[int | None]:
        """For each operand, the axis that `vmap` or `scan` goes along."""
        if self.transform != "vmap":
            return [0 if self.transform == "scan" else None] * len(self.operands)
        axes: list[int | None] = []
        for operand in self.operands:
            choose = Choices(self.seed + len(operand.shape) + int(operand.name[1:] or 9))
            axes.append(choose.one_of([0, 0, None, choose.between(0, len(operand.shape))]))
        return axes if any(axis is not None for axis in axes) else [0, *axes[1:]]

    @property
    def form(self) -> list[str]:
        """The words for all in which it differs from a plain `jit` of its steps."""
        flags = {"sharded": self.sharded, "unoptimized": self.unoptimized}
        flags |= {"overlap": self.overlap, "two results": self.two_results}
        words = [word for word, is_set in flags.items() if is_set]
        return [*words, *filter(None, [self.passing, self.transform]), *self.wrappers[::-1]]
