"""Diffrax: Van der Pol oscillators, from mild to stiff, and the gradient through a pendulum."""

import diffrax
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def van_der_pol(time: float, state: jax.Array, damping: jax.Array) -> jax.Array:
    place, speed = state
    return jnp.stack([speed, damping * (1 - place**2) * speed - place])


def pendulum(time: float, state: jax.Array, gravity: jax.Array) -> jax.Array:
    return jnp.stack([state[1], -gravity * jnp.sin(state[0]) - 0.1 * state[1]])


@jax.jit
@jax.vmap
def oscillate(damping: jax.Array) -> jax.Array:
    control = diffrax.PIDController(rtol=1e-6, atol=1e-8)
    term, start = diffrax.ODETerm(van_der_pol), jnp.array([2.0, 0.0])
    solved = diffrax.diffeqsolve(
        term, diffrax.Kvaerno3(), 0, 5, 0.01, start, damping, stepsize_controller=control
    )
    return solved.ys[-1]


@jax.jit
@jax.vmap
@jax.grad
def swing(gravity: jax.Array) -> jax.Array:
    term, start = diffrax.ODETerm(pendulum), jnp.array([1.2, 0.0])
    return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 4, 0.02, start, gravity).ys[-1, 0]


print("ends", oscillate(jnp.geomspace(0.3, 30, 16)))
print("sensitivities", swing(jnp.linspace(1.1, 9.8, 64)))
