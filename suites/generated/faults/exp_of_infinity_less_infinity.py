import jax
import jax.numpy as jnp
import numpy as np

x = np.full(8, np.inf, "float32")
got = jax.jit(lambda x, y: jnp.exp(x) + y)(x, np.float32(-np.inf))
np.testing.assert_array_equal(got, np.full(8, np.nan))
