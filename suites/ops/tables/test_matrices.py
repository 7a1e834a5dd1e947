"""Every routine of linear algebra on small matrices and on ill-conditioned or badly scaled ones.

A stable algorithm is exact for a matrix within a few epsilons of the one given. So factors must
multiply back to it, and other results may be off by that times the condition number.
"""

import functools

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest

from ..draw import Draw
from ..dtypes import limits, named, widen
from ..test_linalg import adjoint
from .device import compute

pytestmark = pytest.mark.operation

# Libraries and JAX have closed forms and kernels of their own for the smallest orders.
ORDERS = (1, 2, 3, 5)
BATCH = 6
EPSILONS_PER_ORDER = 32


def with_spectrum(draw, values):
    """Positive definite matrices, which every routine takes, with these eigenvalues."""
    basis = np.linalg.qr(widen(draw.normal(BATCH, len(values), len(values))))[0]
    return (basis * values) @ adjoint(basis)


def worst_condition(draw):
    """A stable result keeps 40% of its digits. One that squares the condition keeps none."""
    return limits(draw.dtype)[0] ** -0.55


def scaled(exponent):
    def matrices(draw, n):
        return with_spectrum(draw, np.linspace(1, 4, n)) * limits(draw.dtype)[2] ** exponent

    return matrices


KINDS = {
    "ordinary": scaled(0),
    "graded": lambda d, n: with_spectrum(d, np.geomspace(1, 1 / worst_condition(d), n)),
    "nearly_rank_one": lambda d, n: with_spectrum(d, np.r_[worst_condition(d), np.ones(n - 1)]),
    "nearly_singular": lambda d, n: with_spectrum(d, np.r_[1 / worst_condition(d), np.ones(n - 1)]),
    "repeated": lambda d, n: with_spectrum(d, np.full(n, 3.0)),
    # The square of an element leaves the dtype's range.
    "huge": scaled(0.6),
    "tiny": scaled(-0.6),
}


def relative(got, want):
    """For each matrix, its largest error as a part of its largest element."""
    axes = tuple(range(1, want.ndim))
    return np.abs(got - want).max(axes) / np.abs(want).max(axes)


def forward(reference):
    return lambda a, got: relative(got, reference(a)) / np.linalg.cond(a)


def product(multiply, *orthonormal):
    def error(a, factors):
        errors = [relative(multiply(*factors), a)]
        for q in (factors[place] for place in orthonormal):
            errors.append(np.abs(adjoint(q) @ q - np.eye(q.shape[-1])).max((1, 2)))
        return np.max(errors, 0)

    return error


def log_determinant_error(a, got):
    sign, size = np.linalg.slogdet(a)
    return (np.abs(got[0] - sign) + np.abs(got[1] - size)) / (np.linalg.cond(a) + np.abs(size))


def determinant_error(a, got):
    """A determinant may be the exponential of its logarithm, so it gets that one's allowance."""
    return log_determinant_error(a, (got / np.abs(got), np.log(np.abs(got))))


def ones(a):
    return np.ones((*a.shape[:-1], 1), a.dtype)


SOLVED = forward(lambda a: np.linalg.solve(a, ones(a)))

# name: (on the device, the error of each matrix's result as a multiple of what rounding causes)
ROUTINES = {
    "det": (jnp.linalg.det, determinant_error),
    "slogdet": (lambda a: tuple(jnp.linalg.slogdet(a)), log_determinant_error),
    "inv": (jnp.linalg.inv, forward(np.linalg.inv)),
    "pinv": (lambda a: jnp.linalg.pinv(a, 0.0), forward(np.linalg.inv)),
    "solve": (lambda a: jnp.linalg.solve(a, ones(a)), SOLVED),
    "cho_solve": (lambda a: jsl.cho_solve((jnp.linalg.cholesky(a), True), ones(a)), SOLVED),
    "lstsq": (jax.vmap(lambda a: jnp.linalg.lstsq(a, ones(a), 0.0)[0]), SOLVED),
    "cholesky": (lambda a: (jnp.linalg.cholesky(a),), product(lambda c: c @ adjoint(c))),
    "lu": (jax.vmap(jsl.lu), product(lambda p, lower, upper: p @ lower @ upper)),
    "qr": (lambda a: tuple(jnp.linalg.qr(a)), product(lambda q, r: q @ np.triu(r), 0)),
    "eigh": (
        lambda a: tuple(jnp.linalg.eigh(a)),
        product(lambda w, v: (v * w[:, None]) @ adjoint(v), 1),
    ),
    "svd": (
        lambda a: tuple(jnp.linalg.svd(a)),
        product(lambda u, s, vh: (u * s[:, None]) @ vh, 0, 2),
    ),
}
NEED_SYMMETRY = ("cholesky", "cho_solve", "eigh")
ENTRIES = [
    (name, dtype, kind)
    for name in ROUTINES
    for dtype in ("float32", "complex128")
    for kind in KINDS
    if not (name == "det" and kind in ("huge", "tiny"))  # it would leave the range
]


@functools.cache
def at_every_order(name):
    return jax.jit(lambda *matrices: [ROUTINES[name][0](a) for a in matrices])


@pytest.mark.parametrize(("name", "dtype", "kind"), ENTRIES)
def test_matrix(name, dtype, kind, backend):
    draw = Draw(named(dtype), backend.seed, kind)
    inputs = [draw.cast(KINDS[kind](draw, n)) for n in ORDERS]
    # Rounding has spoiled the symmetry, which some need. The others get the rows out of order.
    inputs = [a / 2 + adjoint(a) / 2 if name in NEED_SYMMETRY else np.roll(a, 1, 1) for a in inputs]
    results = compute(at_every_order(name), inputs, backend, dtype)
    for order, a, got in zip(ORDERS, inputs, results, strict=True):
        with np.errstate(all="ignore"):
            errors = ROUTINES[name][1](widen(a), jax.tree_util.tree_map(widen, got))
        excess = errors.max() / (EPSILONS_PER_ORDER * order * limits(draw.dtype)[0])
        assert excess <= 1, f"At order {order}, the error is {excess:.3g} times what is allowed"


def triangular_solve(a):
    return jax.lax.linalg.triangular_solve(a, jnp.ones_like(a[..., :1]), left_side=True, lower=True)


# Each must divide by the last pivot.
NEED_FULL_RANK = {
    "triangular_solve": triangular_solve,
    "inv": jnp.linalg.inv,
    "solve": ROUTINES["solve"][0],
    "lu_solve": jax.vmap(lambda a: jsl.lu_solve(jsl.lu_factor(a), ones(a))),
    "cho_solve": ROUTINES["cho_solve"][0],
    "slogdet": lambda a: jnp.linalg.slogdet(a)[1],
}


@pytest.mark.parametrize("batch", ["one", "batch"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", NEED_FULL_RANK)
def test_singular(name, dtype, batch, backend):
    """A singular matrix gets no finite answer, and does not spoil the others of its batch."""
    draw = Draw(named(dtype), backend.seed, name)
    singular = np.arange(BATCH if batch == "batch" else 1) % 2 == 0
    inputs = [draw.cast(KINDS["ordinary"](draw, n))[: len(singular)] for n in ORDERS]
    for a in inputs:
        a[singular, -1] = a[singular, :, -1] = 0
    program = jax.jit(lambda *matrices: list(map(NEED_FULL_RANK[name], matrices)))
    for order, got in zip(ORDERS, compute(program, inputs, backend, dtype), strict=True):
        finite = np.isfinite(got).reshape(len(got), -1).all(1)
        assert not finite[singular].any(), (
            f"At order {order}, a singular matrix got a finite result"
        )
        assert finite[~singular].all(), f"At order {order}, a regular matrix got no finite result"
