"""Operations on each element, which broadcast their operands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..program import Node, Operation, Shape, require
from ..reference import arithmetic, functions
from ..reference.arithmetic import on_integers
from ..reference.value import FLOATS, INTEGERS, Value, monotone

_FLOAT = tuple(FLOATS)
_NUMBER = (*FLOATS, *INTEGERS)
_BITS = (*INTEGERS, "bool")


@dataclass(frozen=True)
class Rule:
    source: str
    reference: Callable[..., Value]
    dtypes: tuple[str, ...] = _FLOAT


def _cube(x: Value) -> Value:
    return arithmetic.multiply(functions.square(x), x)


def _is_finite(x: Value) -> Value:
    return Value(np.isfinite(x.mid), 0.0, "bool").opened(x.open)


def _clamp(x: Value, low: Value, high: Value) -> Value:
    # On an edge there is no derivative, and JAX's choice is not that of its maximum and minimum.
    edge = (x.mid == low.mid) | (x.mid == high.mid)
    inner = Value(x.mid, x.radius, x.dtype).made_from((x, lambda g: g.opened(edge)))
    clamped = arithmetic.minimum(arithmetic.maximum(inner, low), high)
    return clamped.opened(~(low.end(1) <= high.end(-1)))


def _stepwise(source: str, function: np.ufunc, dtypes: tuple[str, ...] = _FLOAT) -> Rule:
    return Rule(source, partial(monotone, function), dtypes)


def _bitwise(function: np.ufunc) -> Rule:
    return Rule(f"jnp.{function.__name__}({{}}, {{}})", on_integers(function, np.isfinite), _BITS)


def _shift(function: np.ufunc) -> Rule:
    reference = on_integers(function, lambda b: (b >= 0) & (b < 8))
    return Rule(f"jnp.{function.__name__}({{}}, {{}})", reference, INTEGERS)


def _division(function: np.ufunc) -> Rule:
    reference = on_integers(function, lambda b: (b > 0) | (b < -1))
    return Rule(f"jnp.{function.__name__}({{}}, {{}})", reference, INTEGERS)


UNARY = {
    "negative": Rule("jnp.negative({})", arithmetic.negative, _NUMBER),
    "abs": Rule("jnp.abs({})", functions.absolute, _NUMBER),
    "square": Rule("jnp.square({})", functions.square, _NUMBER),
    "cube": Rule("lax.integer_pow({}, 3)", _cube, _NUMBER),
    "reciprocal": Rule("jnp.reciprocal({})", functions.reciprocal),
    "exp": Rule("jnp.exp({})", functions.exp),
    "expm1": Rule("jnp.expm1({})", functions.expm1),
    "log": Rule("jnp.log({})", functions.log),
    "log1p": Rule("jnp.log1p({})", functions.log1p),
    "sqrt": Rule("jnp.sqrt({})", functions.sqrt),
    "rsqrt": Rule("lax.rsqrt({})", functions.rsqrt),
    "tanh": Rule("jnp.tanh({})", functions.tanh),
    "arctan": Rule("jnp.arctan({})", functions.arctan),
    "logistic": Rule("lax.logistic({})", functions.logistic),
    "erf": Rule("lax.erf({})", functions.erf),
    "sin": Rule("jnp.sin({})", functions.sin),
    "cos": Rule("jnp.cos({})", functions.cos),
    "floor": _stepwise("jnp.floor({})", np.floor),
    "ceil": _stepwise("jnp.ceil({})", np.ceil),
    "rint": _stepwise("jnp.rint({})", np.rint),
    "sign": _stepwise("jnp.sign({})", np.sign, _NUMBER),
}
BINARY = {
    "add": Rule("jnp.add({}, {})", arithmetic.add, _NUMBER),
    "subtract": Rule("jnp.subtract({}, {})", arithmetic.subtract, _NUMBER),
    "multiply": Rule("jnp.multiply({}, {})", arithmetic.multiply, _NUMBER),
    "divide": Rule("jnp.divide({}, {})", arithmetic.divide),
    "maximum": Rule("jnp.maximum({}, {})", arithmetic.maximum, _NUMBER),
    "minimum": Rule("jnp.minimum({}, {})", arithmetic.minimum, _NUMBER),
    "power": Rule("jnp.power({}, {})", functions.power),
    "floor_divide": _division(np.floor_divide),
    "remainder": _division(np.remainder),
    "and": _bitwise(np.bitwise_and),
    "or": _bitwise(np.bitwise_or),
    "xor": _bitwise(np.bitwise_xor),
    "left_shift": _shift(np.left_shift),
    "right_shift": _shift(np.right_shift),
}
COMPARISONS = {
    name: Rule(f"jnp.{name}({{}}, {{}})", partial(arithmetic.compare, getattr(np, name)), _NUMBER)
    for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
}
_TESTS = {**COMPARISONS, "isfinite": Rule("jnp.isfinite({})", _is_finite)}
_RULES = {**UNARY, **BINARY, **_TESTS, "clamp": Rule("lax.clamp({1}, {0}, {2})", _clamp, _NUMBER)}


@dataclass(frozen=True)
class Elementwise(Operation):
    name: str
    family = "elementwise"

    @property
    def label(self) -> str:
        return self.name

    def infer(self, *operands: Node) -> tuple[Shape, str]:
        dtype = operands[0].dtype
        require(dtype in _RULES[self.name].dtypes and all(x.dtype == dtype for x in operands))
        require(self.name != "clamp" or not any(x.rank for x in operands[1:]))
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        return shape, "bool" if self.name in _TESTS else dtype

    def source(self, node: Node, *names: str) -> str:
        return _RULES[self.name].source.format(*names)

    def evaluate(self, *operands: Value) -> Value:
        return _RULES[self.name].reference(*operands)

    def plainer(self) -> Iterator[Operation]:
        for table in (UNARY, BINARY, COMPARISONS):
            if self.name in list(table)[1:]:
                yield Elementwise(next(iter(table)))
        if self.name in ("expm1", "logistic", "tanh"):  # which are built on it
            yield Elementwise("exp")


@dataclass(frozen=True)
class Where(Operation):
    family = "elementwise"
    label = "where"

    def infer(self, *operands: Node) -> tuple[Shape, str]:
        mask, a, b = operands
        require(mask.dtype == "bool" and a.dtype == b.dtype)
        return np.broadcast_shapes(mask.shape, a.shape, b.shape), a.dtype

    def source(self, node: Node, *names: str) -> str:
        return f"jnp.where({', '.join(names)})"

    def evaluate(self, *operands: Value) -> Value:
        return arithmetic.select(*operands)


@dataclass(frozen=True)
class Convert(Operation):
    dtype: str
    family = "elementwise"
    label = "convert"

    def infer(self, *operands: Node) -> tuple[Shape, str]:
        require(self.dtype not in ("bool", operands[0].dtype))
        return operands[0].shape, self.dtype

    def source(self, node: Node, *names: str) -> str:
        return f'lax.convert_element_type({names[0]}, "{self.dtype}")'

    def evaluate(self, *operands: Value) -> Value:
        return arithmetic.convert(operands[0], self.dtype)
