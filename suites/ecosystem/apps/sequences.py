"""Equinox: a recurrent cell with attention, which learns to sort short sequences."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

SYMBOLS, LENGTH, WIDTH, BATCH = 10, 12, 16, 32


class Sorter(eqx.Module):
    embedding: eqx.nn.Embedding
    cell: eqx.nn.GRUCell
    attention: eqx.nn.MultiheadAttention
    head: eqx.nn.Linear

    def __init__(self, key: jax.Array) -> None:
        keys = jax.random.split(key, 4)
        self.embedding = eqx.nn.Embedding(SYMBOLS, WIDTH, key=keys[0])
        self.cell = eqx.nn.GRUCell(WIDTH, WIDTH, key=keys[1])
        self.attention = eqx.nn.MultiheadAttention(2, WIDTH, key=keys[2])
        self.head = eqx.nn.Linear(WIDTH, SYMBOLS, key=keys[3])

    def __call__(self, symbols: jax.Array) -> jax.Array:
        def read(hidden: jax.Array, symbol: jax.Array) -> tuple[jax.Array, jax.Array]:
            hidden = self.cell(self.embedding(symbol), hidden)
            return hidden, hidden

        _, states = jax.lax.scan(read, jnp.zeros(WIDTH), symbols)
        return jax.vmap(self.head)(states + self.attention(states, states, states))


@eqx.filter_jit
def learn(sorter: Sorter, key: jax.Array) -> tuple[Sorter, jax.Array]:
    symbols = jax.random.randint(key, (BATCH, LENGTH), 0, SYMBOLS)

    def loss_of(sorter: Sorter) -> jax.Array:
        logits = jax.vmap(sorter)(symbols)
        return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.sort(symbols)).mean()

    loss, gradients = eqx.filter_value_and_grad(loss_of)(sorter)
    return eqx.apply_updates(sorter, jax.tree.map(lambda slope: -0.3 * slope, gradients)), loss


sorter = eqx.filter_jit(Sorter)(jax.random.key(3))
for step in range(130):
    sorter, loss = learn(sorter, jax.random.key(step))
print("loss", loss)
