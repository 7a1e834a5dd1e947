"""Every operation that takes any number of operands, with one and with very many.

Compilers have a kernel for each small count, and another path, or none, for the rest.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from ..draw import Draw
from ..dtypes import named
from .device import compute

pytestmark = pytest.mark.operation

COUNTS = (1, 3, 9, 17, 33, 65)
LENGTH = 12


def add_each(left, right):
    return tuple(map(lax.add, left, right))


def zeros(rows):
    return tuple(np.zeros((), row.dtype) for row in rows)


def rotated(rows):
    return (*rows[1:], rows[0])


def branch(rows):
    return lax.switch(rows[0][0] % len(rows), [lambda row=row: row for row in rows])


# name: (on a tuple of rows, in NumPy on the matrix of those rows)
OPERATIONS = {
    "sort_by_all": (lambda r: lax.sort(r, num_keys=len(r)), lambda m: m[:, np.lexsort(m[::-1])]),
    "sort_by_first": (lax.sort, lambda m: m[:, np.argsort(m[0], kind="stable")]),
    "reduce": (lambda r: lax.reduce(r, zeros(r), add_each, (0,)), lambda m: m.sum(1)),
    "reduce_window": (
        lambda r: lax.reduce_window(r, zeros(r), add_each, (2,), (1,), "VALID"),
        lambda m: m[:, 1:] + m[:, :-1],
    ),
    "concatenate": (lambda r: lax.concatenate(r, 0), np.ravel),
    "select_n": (
        lambda r: lax.select_n(r[0] % len(r), *r),
        lambda m: m[m[0] % len(m), np.arange(LENGTH)],
    ),
    "switch": (branch, lambda m: m[m[0, 0] % len(m)]),
    "loop": (
        lambda r: lax.fori_loop(0, 5, lambda _, r: rotated(r), r),
        lambda m: np.roll(m, -5, 0),
    ),
    "split": (
        lambda r: jnp.split(jnp.concatenate(r)[::-1], len(r)),
        lambda m: m[::-1, ::-1],
    ),
}


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("dtype", ["int32"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operands(name, dtype, count, backend):
    operation, reference = OPERATIONS[name]
    matrix = Draw(named(dtype), backend.seed, name).whole(count, LENGTH)
    got = compute(jax.jit(operation), [tuple(matrix)], backend, dtype)
    np.testing.assert_array_equal(got, reference(matrix))
