"""Flax and Optax: a small convolutional network that tells the direction of stripes."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

CLASSES, SIDE, BATCH = 4, 16, 32


class Network(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        for channels in (8, 16):
            images = nn.silu(nn.GroupNorm(4)(nn.Conv(channels, (3, 3))(images)))
            images = nn.max_pool(images, (2, 2), (2, 2))
        return nn.Dense(CLASSES)(images.mean((1, 2)))


def batch(random: np.random.Generator) -> tuple[Any, Any]:
    labels = random.integers(0, CLASSES, BATCH)
    angle = (np.pi * labels / CLASSES)[:, None, None]
    rows, columns = np.indices((SIDE, SIDE))
    stripes = np.sin(rows * np.cos(angle) + columns * np.sin(angle))
    return (stripes + random.normal(size=stripes.shape))[..., None].astype(np.float32), labels


network = Network()
schedule = optax.cosine_decay_schedule(1e-2, 200)
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))


def train(weights: Any, state: Any, images: jax.Array, labels: jax.Array) -> tuple[Any, Any, Any]:
    def loss_of(weights: Any) -> jax.Array:
        logits = network.apply(weights, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss, gradients = jax.value_and_grad(loss_of)(weights)
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, loss


random = np.random.default_rng(2)
weights = jax.jit(network.init)(jax.random.key(2), batch(random)[0])
state, step = optimizer.init(weights), jax.jit(train, donate_argnums=(0, 1))
for _ in range(130):
    weights, state, loss = step(weights, state, *batch(random))
print("loss", loss)
