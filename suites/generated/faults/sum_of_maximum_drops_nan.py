import jax
import jax.numpy as jnp
import numpy as np

x = np.random.RandomState(0).choice([0, 1, -2.5, np.nan], (3, 2047)).astype("float32")
y = np.ones_like(x)
got = jax.jit(lambda x, y: jnp.maximum(x, y).sum(1))(x, y)
np.testing.assert_array_equal(got, np.maximum(x, y).sum(1))
