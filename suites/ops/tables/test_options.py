"""The functions that jax.numpy assembles in Python, with each form of their options, against NumPy.

An option may be one value, a pair, or one for each axis, and each form takes a path of its own.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ..draw import Draw
from ..dtypes import named, widen
from ..tolerance import assert_close, normwise
from .device import compute

pytestmark = pytest.mark.operation

SHAPE = (3, 4, 5)
AXES = (0, 1, -1)
SEVERAL_AXES = (None, 1, (0, 2), (-1, 0))
# The last is wider than the array, so that a reflection or a wrap repeats.
WIDTHS = (2, (1, 2), ((1, 0), (0, 0), (2, 3)), ((4, 7), (1, 1), (0, 6)))
FILLS = (7, (-5, 7), ((1, 2), (3, 4), (5, 6)))
LENGTHS = (None, 2, (1, 2), ((1, 2), (2, 1), (3, 3)))


def crossed(function, **options):
    """The function, and every combination of its options."""
    rows = itertools.product(*options.values())
    return function, [dict(zip(options, row, strict=True)) for row in rows]


def padded(*modes, **options):
    return crossed("pad", pad_width=WIDTHS, mode=modes, **options)


TABLE = {
    "pad_constant": padded("constant", constant_values=FILLS),
    "pad_ramp": padded("linear_ramp", end_values=FILLS),
    "pad_copy": padded("edge", "wrap"),
    "pad_mirror": padded("reflect", "symmetric", reflect_type=("even", "odd")),
    "pad_statistic": crossed(
        "pad", pad_width=WIDTHS[1:2], mode=("maximum", "mean", "median"), stat_length=LENGTHS
    ),
    "roll": crossed("roll", shift=(2, -7, (1, -2)), axis=(1, (0, 2), (2, 2))),
    "tile": crossed("tile", reps=(2, (2, 1), (1, 2, 3), (2, 1, 1, 2))),
    "repeat": crossed("repeat", repeats=(2, np.array([2, 0, 1, 3])), axis=(1, -2)),
    "flip": crossed("flip", axis=SEVERAL_AXES),
    "rot90": crossed("rot90", k=(-1, 1, 2, 7), axes=((0, 1), (2, 0))),
    "moveaxis": crossed("moveaxis", source=((0, 1), (-1, 0)), destination=((2, 0), (1, -1))),
    "diff": crossed("diff", n=(1, 2), axis=AXES, prepend=(9.0,), append=(-4.0,)),
    "gradient": crossed("gradient", axis=(1, (0, 2), (2, 1))),
    "diagonal": crossed("diagonal", offset=(-1, 0, 2), axis1=(0, 2), axis2=(1,)),
    "trace": crossed("trace", offset=(-1, 0, 2), axis1=(0, 2), axis2=(1,)),
    "tril": crossed("tril", k=(-5, -1, 0, 2)),
    "take": crossed(
        "take", indices=(np.array([[0, 7], [2, 1]]),), axis=AXES, mode=("clip", "wrap")
    ),
    "insert": crossed(
        "insert", obj=(1, np.array([0, 2, 2]), slice(0, 3, 2)), values=(9,), axis=AXES
    ),
    "delete": crossed("delete", obj=(-1, np.array([0, 2, 2]), slice(0, 3, 2)), axis=AXES),
    "array_split": crossed("array_split", indices_or_sections=(2, (1, 1, 3)), axis=AXES),
    "sum": crossed("sum", axis=SEVERAL_AXES, initial=(3,), where=(True, np.arange(5) < 3)),
    "var": crossed("var", axis=SEVERAL_AXES, ddof=(0, 1), keepdims=(True,)),
    "quantile": crossed(
        "quantile",
        q=(np.array([0, 0.3, 1], np.float32),),
        axis=(1, (0, 2)),
        method=("linear", "lower", "higher", "midpoint", "nearest"),
    ),
}


@pytest.mark.parametrize("dtype", ["float32"])
@pytest.mark.parametrize("name", TABLE)
def test_options(name, dtype, backend):
    function, rows = TABLE[name]
    x = Draw(named(dtype), backend.seed, name).normal(*SHAPE)
    program = jax.jit(lambda x: [getattr(jnp, function)(x, **options) for options in rows])
    for options, got in zip(rows, compute(program, [x], backend, dtype), strict=True):
        want = getattr(np, function)(widen(x), **options)
        try:
            for pair in zip(*map(jax.tree_util.tree_leaves, (got, want)), strict=True):
                assert_close(*pair, normwise(64), x.dtype)
        except AssertionError as error:
            raise AssertionError(f"{error}\nwith {options}") from None
