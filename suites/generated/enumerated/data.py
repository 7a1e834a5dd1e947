"""The arguments of a program. It is compiled once, and run under each condition that applies."""

from dataclasses import dataclass

import numpy as np

from ..program import Array, Shape
from . import dtypes
from .plan import DERIVATIVES, MEMBERS, Plan
from .steps import Operand

PICK = """
def pick(values, shape, dtype, seed):
    n = np.arange(np.prod(shape, dtype=int)) + 8191 * seed
    places = (n % 65521) ** 3 % 65521 % len(values)
    wide = "uint64" if dtype == "uint64" else None
    return np.array(values, wide).astype(dtype)[places].reshape(shape)
"""
_NAMES = {"np": np}
exec(PICK, _NAMES)

ORDINARY, FRACTIONS, OUT_OF_RANGE, EXTREME = "", "fractions", "index out of range", "extreme values"
MAX_SINGLED_OUT = 4


@dataclass(frozen=True)
class Condition:
    name: str = ORDINARY
    draw: int = 0
    only: int | None = None
    """Which index is past the end, if the others are in range."""


@dataclass(frozen=True)
class Argument:
    values: tuple[complex, ...]
    shape: Shape
    dtype: str
    seed: int

    def array(self) -> Array:
        """Raises TypeError if this stack lacks the dtype."""
        return _NAMES["pick"](self.values, self.shape, self.dtype, self.seed)  # type: ignore[operator]

    def source(self) -> str:
        values = ", ".join(map(_literal, self.values))
        return f'pick([{values}], {self.shape}, "{self.dtype}", {self.seed})'


def _literal(value: complex) -> str:
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")


def conditions(plan: Plan) -> list[Condition]:
    """The plainest first. What is a constant can have only one value, so then there is one."""
    found = [Condition()]
    if any(map(dtypes.is_inexact, plan.dtypes)) and any(s.rule != "move" for s in plan.steps):
        found.append(Condition(FRACTIONS))
    if indices := len(_indices(plan)[:MAX_SINGLED_OUT]):
        found += [Condition(ORDINARY, 1), *(Condition(OUT_OF_RANGE, n, n) for n in range(indices))]
        found += [Condition(OUT_OF_RANGE, 3), Condition(OUT_OF_RANGE, 4)]
    # A library may iterate for ever on an infinity.
    if all(step.rule not in ("smooth", "function", "none") for step in plan.steps):
        found.append(Condition(EXTREME, 5))
    if not plan.passing.startswith("constant"):
        return found
    name = (ORDINARY, FRACTIONS, OUT_OF_RANGE, EXTREME)[plan.seed % 4]
    return [next((condition for condition in found if condition.name == name), found[0])]


def _indices(plan: Plan) -> list[Operand]:
    """The last first."""
    return [operand for operand in reversed(plan.operands) if operand.role == "index"]


def arguments(plan: Plan, condition: Condition) -> list[Argument]:
    """Those of the function in its final form."""
    found = []
    for operand, axis in zip(plan.operands, plan.axes, strict=True):
        shape = operand.shape
        shape = shape if axis is None else (*shape[:axis], MEMBERS, *shape[axis:])
        # Each keeps its data when an earlier step is taken away.
        step = "abcdefgh".find(operand.name[0])
        own = plan.recipe[step][1] + int(operand.name[1:]) if step >= 0 else 0
        seed = (plan.seed + 101 * condition.draw + own) % 1000
        values = _values(operand, condition.name)
        if operand.role == "index" and condition.only is not None:
            n, out = operand.limit, operand in _indices(plan)[condition.only :][:1]
            values = (
                (n, n + 1, 2 * n + 9, *([0] if shape else []))
                if out
                else _values(operand, ORDINARY)
            )
        found.append(Argument(values, shape, operand.dtype, seed))
    if plan.transform not in DERIVATIVES:
        return found
    ends = ((plan.shape, plan.dtype, 1), (plan.steps[-1].shape, plan.steps[-1].dtype, 2))
    return [*(Argument((-2, -1, 1, 2, 3), *end) for end in ends), *found]


def _values(operand: Operand, condition: str) -> tuple[complex, ...]:
    dtype, n = operand.dtype, operand.limit
    if operand.role == "index":
        inside = tuple(sorted({0, n - 1, n // 2, n // 3, 1 % n, max(n - 2, 0)}))
        outside = (n, n + 3, -1, -2, -n - 20, -(1 << 31), (1 << 31) - 1)
        return (*inside[:3], *outside) if condition == OUT_OF_RANGE else inside
    if operand.role == "divisor":
        return (1, 2, 3, 5, 8) + (() if dtypes.kind(dtype) == "u" else (-2, -7))
    if operand.role == "shift":
        return (0, 1, 2, 5, dtypes.bits(dtype) - 1, dtypes.bits(dtype), 100)
    if dtype == "bool":
        return (0, 1)
    if not dtypes.is_inexact(dtype):
        signed = not dtype.startswith("u")
        low = -(1 << dtypes.bits(dtype) - 1) if signed else 0
        high = low + (1 << dtypes.bits(dtype)) - 1
        if condition == EXTREME:
            return (low, low + 1, high, high - 1, high // 3, high // 7 * 5, 0, 1, -signed)
        return tuple(n for n in (-7, -4, -2, -1, 0, 1, 2, 3, 5, 6, 7, 9) if low <= n <= high)
    reals = _reals(dtype, condition)
    if dtypes.kind(dtype) == "c":
        return tuple(map(complex, reals, reals[3:] + reals[:3]))
    return reals


def _reals(dtype: str, condition: str) -> tuple[float, ...]:
    if dtype == "float8_e8m0fnu":  # it holds only powers of two
        return (0.25, 0.5) if condition == FRACTIONS else (1, 2, 4, 8)
    if condition == FRACTIONS:
        return (0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875)
    if condition == EXTREME:
        form = dtypes.limits(dtype)
        ends = (float(form.max), -float(form.max), float(form.tiny), 1 + float(form.eps))
        return (
            *ends,
            0.0,
            -0.0,
            -1.0,
            *((np.inf, -np.inf, np.nan) if dtypes.bits(dtype) > 4 else ()),
        )
    return (-7, -4, -2, -1, 0, 1, 2, 3, 5, 6, 8)
