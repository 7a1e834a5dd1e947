"""Systems whose trial function has one parameter, an exponent."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from .inputs import BOND, PROTONS
from .sampling import System


def _length(vectors: Array) -> Array:
    # Not jnp.sum: jaxlib 0.10.2 miscompiles the Hessian of that form on the CPU.
    x, y, z = (vectors[..., axis] for axis in range(3))
    return jnp.sqrt(x * x + y * y + z * z)


def _gaussian(exponent: Array, r: Array) -> Array:
    return -exponent * jnp.sum(r**2) / 2


def _orbitals_1s(exponent: Array, r: Array) -> Array:
    return -exponent * jnp.sum(_length(r))


def _to_protons(r: Array) -> Array:
    return _length(r[:, np.newaxis] - PROTONS.astype(r.dtype))


def _heitler_london(exponent: Array, r: Array) -> Array:
    d = exponent * _to_protons(r)
    return jnp.logaddexp(-d[0, 0] - d[1, 1], -d[0, 1] - d[1, 0])


def _helium(r: Array) -> Array:
    return 1 / _length(r[0] - r[1]) - jnp.sum(2 / _length(r))


def _hydrogen_molecule(r: Array) -> Array:
    return 1 / BOND + 1 / _length(r[0] - r[1]) - jnp.sum(1 / _to_protons(r))


OSCILLATOR = System(_gaussian, lambda r: jnp.sum(r**2) / 2, particles=1, step=0.8)
HYDROGEN = System(_orbitals_1s, lambda r: -1 / _length(r[0]), particles=1, step=0.8)
HELIUM = System(_orbitals_1s, _helium, particles=2, step=0.35)
HYDROGEN_MOLECULE = System(_heitler_london, _hydrogen_molecule, particles=2, step=0.6)
