"""JAX MD: a Lennard-Jones fluid with neighbour lists, under a Nose-Hoover thermostat."""

from typing import Any

import jax
import numpy as np
from jax_md import energy, simulate, space

SIDE, SPACING = 7, 1.3
BOX = SIDE * SPACING

lattice = SPACING * np.indices((SIDE,) * 3).reshape(3, -1).T
jitter = np.random.default_rng(4).uniform(0.1, 0.2, lattice.shape)
positions = (lattice + jitter).astype(np.float32)
displacement, shift = space.periodic(BOX)
neighbours_of, energy_of = energy.lennard_jones_neighbor_list(displacement, BOX)
start, advance = simulate.nvt_nose_hoover(energy_of, shift, 2e-3, 0.8)


@jax.jit
def run(state: Any, neighbours: Any) -> tuple[Any, Any]:
    def step(_: int, both: tuple[Any, Any]) -> tuple[Any, Any]:
        state = advance(both[0], neighbor=both[1])
        return state, both[1].update(state.position)

    return jax.lax.fori_loop(0, 20, step, (state, neighbours))


neighbours = neighbours_of.allocate(positions, extra_capacity=10)
state = jax.jit(start)(jax.random.key(4), positions, neighbor=neighbours)
for _ in range(16):
    state, neighbours = run(state, neighbours)
print("energy", jax.jit(energy_of)(state.position, neighbor=neighbours))
