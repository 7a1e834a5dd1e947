"""What a program must give: its steps evaluated one at a time, and how far a result may be off.

No step has an error analysis of its own. Sums of products have one formula. Any other step that
rounds is run again on disturbed operands, and the change in its result is its error.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..program import Array
from . import dtypes, host, quick
from .plan import DERIVATIVES, MAPPED, MEMBERS, Plan
from .steps import Step

# In eps. With the margin, that is what `reference/functions.py` allows a vendor's maths library.
_ROUNDING = 32
_ROUNDING_IN_HALVES = 2
_MARGIN = 4
# A sum or a product may be reassociated, so nothing is claimed near the end of the range.
_HEADROOM = 256
_LARGEST_CONSTANT = 2

Evaluate = Callable[..., Array]


@dataclass(frozen=True)
class Expected:
    array: Array
    tolerance: float | None = 0.0
    """The largest absolute error of any element. None if correct backends may differ at will."""
    computed: bool = False
    """It has been through float arithmetic, so the sign of a zero is not specified."""

    @property
    def is_useful(self) -> bool:
        """Whether a result that is off by a quarter of its size would fail."""
        return self.tolerance is not None and 4 * self.tolerance <= _magnitude(self.array)


def results(plan: Plan, arguments: Sequence[Array], eagerly: bool) -> list[Expected]:
    """Those of the plain steps, if the program is a derivative.

    `eagerly` evaluates every step in JAX. Otherwise NumPy does those that it can.
    """
    with np.errstate(all="ignore"):
        if plan.transform in MAPPED:
            return _stacked(plan, arguments, eagerly)
        x, *rest = arguments[2:] if plan.transform in DERIVATIVES else arguments
        values = [Expected(x)]
        for _ in range(MEMBERS if plan.transform == "repeated" else 1):
            values = _chain(plan, values[-1], rest, eagerly)
        if plan.transform in DERIVATIVES and not _has_exact_derivative(plan, values):
            return [Expected(values[-1].array, None)]
        return [values[-1], *values[:1] * plan.two_results]


def _has_exact_derivative(plan: Plan, values: list[Expected]) -> bool:
    """Tangents are rounded in a short float, and a NaN spreads differently in each direction."""
    short = any(dtypes.is_inexact(dtype) and dtypes.bits(dtype) < 32 for dtype in plan.dtypes)
    sizes = (np.max(np.abs(_wide(value.array)), initial=0) for value in values)
    return not short and values[-1].tolerance == 0 and all(size < 1e6 for size in sizes)


def _stacked(plan: Plan, arguments: Sequence[Array], eagerly: bool) -> list[Expected]:
    rows = []
    for n in range(MEMBERS):
        pairs = zip(arguments, plan.axes, strict=True)
        x, *rest = (p if axis is None else np.asarray(np.take(p, n, axis)) for p, axis in pairs)
        rows.append(_chain(plan, Expected(x), rest, eagerly)[-1])
    limits = [row.tolerance for row in rows if row.tolerance is not None]
    tolerance = max(limits) if len(limits) == len(rows) else None
    return [Expected(np.stack([row.array for row in rows]), tolerance)]


def _chain(plan: Plan, x: Expected, rest: Sequence[Array], eagerly: bool) -> list[Expected]:
    values, unused = [], iter(rest)
    for step in plan.steps:
        operands = [next(unused) for _ in step.operands]
        if x.tolerance is None or step.rule == "none":
            x = Expected(np.zeros(step.shape, step.dtype), None)
        else:
            x = _apply(step, x, operands, functools.partial(_evaluate, step, eagerly))
        values.append(x)
    return values


@functools.lru_cache(256)
def _functions(text: str, names: tuple[str, ...]) -> tuple[Evaluate, Evaluate]:
    """For NumPy's arrays and for JAX's."""
    code = compile(f"lambda {', '.join(names)}: {text}", "<step>", "eval")
    on_host = eval(code, {"np": np, "jnp": host.jnp, "lax": host.lax})
    return on_host, eval(code, {"np": np, "jnp": jnp, "lax": jax.lax, "jax": jax})


@functools.lru_cache(64)
def _compiled(function: Evaluate, types: tuple[Any, ...], x64: bool) -> Any:
    return jax.jit(function).lower(*types).compile(quick.options())


def _evaluate(step: Step, eagerly: bool, *arrays: Array) -> Array:
    on_host, in_jax = _functions(step.text, ("x", *(operand.name for operand in step.operands)))
    if eagerly:
        with jax.default_device(jax.devices("cpu")[0]):
            return np.asarray(in_jax(*map(jnp.asarray, arrays)))
    if 0 in step.shape:
        return np.zeros(step.shape, step.dtype)
    with contextlib.suppress(AttributeError, NameError, np.linalg.LinAlgError):
        # The width of a type matters only to a step that sees its bits.
        given = arrays if step.rule == "bits" else map(_wide, arrays)
        return np.broadcast_to(np.asarray(on_host(*given)).astype(step.dtype), step.shape)
    types = tuple(jax.ShapeDtypeStruct(p.shape, p.dtype) for p in arrays)
    return np.asarray(_compiled(in_jax, types, jax.config.read("jax_enable_x64"))(*arrays))


def _wide(array: Array) -> Array:
    return array.astype(dtypes.widest(array.dtype.name))


def _magnitude(array: Array) -> float:
    """Of the largest finite element."""
    sizes = np.abs(_wide(array) * 1.0)
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def _apply(step: Step, x: Expected, operands: list[Array], evaluate: Evaluate) -> Expected:
    y, source = evaluate(x.array, *operands), x.array.dtype.name
    if not dtypes.is_inexact(source) and step.rule != "convert":
        return Expected(y, None if _has_subnormal(y) else 0.0)
    assert x.tolerance is not None
    values = [p for p, own in zip(operands, step.operands, strict=True) if own.dtype == source]
    wide = np.concatenate([_wide(p).ravel() for p in (x.array, *values)])
    tolerance: float | None = x.tolerance
    if step.rule == "convert":
        tolerance = _converted(x, y)
    elif step.rule in ("sum", "smooth", "function") and not np.isfinite(wide).all():
        tolerance = None
    elif step.rule == "sum":
        tolerance = _summed(step, x.tolerance, wide)
    elif step.rule in ("smooth", "function"):
        tolerance = _disturbed(step, x, operands, y, evaluate)
        exact = not (x.tolerance or (x.computed and (wide == 0).any()))
        if tolerance is None and exact and step.rule == "function":
            tolerance = _at_exact_operands(y)
    elif step.rule != "move":
        jumps = step.rule != "order" and x.tolerance > 0
        unordered = step.rule != "discrete" and np.isnan(wide).any()
        # The maximum of 0 and -0 may be either.
        signs = step.rule == "bits" and x.computed and (wide == 0).any()
        tolerance = None if jumps or unordered or signs else tolerance
    computed = dtypes.is_inexact(source) and (x.computed or step.rule not in ("move", "bits"))
    return Expected(y, None if _has_subnormal(y) else tolerance, computed)


def _has_subnormal(array: Array) -> bool:
    """Any operation may flush one to zero."""
    if not dtypes.is_inexact(array.dtype.name):
        return False
    wide = _wide(array)
    sizes = np.abs([wide.real, wide.imag] if wide.dtype.kind == "c" else wide)
    return bool(((sizes > 0) & (sizes < float(dtypes.limits(array.dtype.name).tiny))).any())


def _converted(x: Expected, y: Array) -> float | None:
    source, target, before = x.array.dtype.name, y.dtype.name, _wide(x.array)
    if not dtypes.is_inexact(target):
        if target == "bool" or not dtypes.is_inexact(source):
            return None if x.tolerance else 0.0
        form = dtypes.limits(target)
        fits = ((before > form.min - 1.0) & (before < form.max + 1.0)).all()
        return 0.0 if fits and not x.tolerance else None
    after = _wide(y)
    # An integer is compared as one, or a rounding on the way to float64 would hide a difference.
    back = after.real.astype(before.dtype) if before.dtype.kind in "iu" else after
    if not x.tolerance and ((back == before) & (after == before) | (before != before)).all():
        return 0.0 if (np.isnan(after) == (before != before)).all() else None
    # A compiler may skip a rounding, or make one of two.
    form, size = dtypes.limits(target), _magnitude(x.array) + (x.tolerance or 0)
    if not (np.isfinite(after).all() and np.isfinite(before).all() and size < float(form.max)):
        return None
    return (x.tolerance or 0) + float(form.eps) * size + float(form.tiny)


def _summed(step: Step, error: float, operands: Array) -> float | None:
    form = dtypes.limits(step.dtype)
    size = max(float(np.abs(operands).max(initial=0)), _LARGEST_CONSTANT)
    terms = max(step.terms, 1) * (2 if operands.dtype.kind == "c" else 1)
    bound = terms * np.float64(size + error) ** step.degree
    if not error:  # whole numbers, or else eighths
        for unit in (1, 8):
            whole = (operands * unit == np.rint(operands * unit)).all()
            if whole and bound * np.float64(unit) ** step.degree <= 2 / float(form.eps):
                return 0.0 if bound <= float(form.max) else None
    if not bound * _HEADROOM < float(form.max):
        return None
    spread = bound - terms * size**step.degree
    return float(spread + 2 * (terms + step.degree) * float(form.eps) * bound)


def _at_exact_operands(y: Array) -> float | None:
    """IEEE 754 says where the result is infinite or NaN. A short or complex type may overflow."""
    if y.dtype.name not in ("float32", "float64") or _magnitude(y) > 1e18:
        return None
    return _MARGIN * _ROUNDING * float(dtypes.limits(y.dtype.name).eps) * max(_magnitude(y), 1)


def _disturbed(
    step: Step, x: Expected, operands: list[Array], y: Array, evaluate: Evaluate
) -> float | None:
    source, form = x.array.dtype.name, dtypes.limits(step.dtype)
    rounding = float(form.eps) * (_ROUNDING_IN_HALVES if form.bits == 16 else _ROUNDING)
    arrays, middle, change = [x.array, *operands], _wide(y), 0.0
    size = max(_magnitude(p) for p in arrays if p.dtype.name == source)
    distance = (x.tolerance or 0) + rounding * max(size, 1)
    if size**2 > float(form.max):  # a formula may square it
        return None

    def shifted(p: Array, way: int, number: int) -> Array:
        signs = np.sign(np.sin((np.arange(p.size) + 1.0 + number) ** 2 * abs(way))).reshape(p.shape)
        shift = (way if abs(way) == 1 else signs) * (1 + 1j if p.dtype.kind == "c" else 1)
        return np.asarray(_wide(p) + distance * shift).astype(source)

    for way in (1, -1, 2, 3):  # all up, all down, and twice with mixed signs
        moved = (shifted(p, way, n) if p.dtype.name == source else p for n, p in enumerate(arrays))
        change = np.maximum(change, np.max(np.abs(_wide(evaluate(*moved)) - middle), initial=0))
    largest = max(_magnitude(y), 1)
    # A larger change means that a pole or a jump is near.
    if not (change < largest / 8 and largest * _HEADROOM < float(form.max)):
        return None
    return float(_MARGIN * (change + rounding * largest))
