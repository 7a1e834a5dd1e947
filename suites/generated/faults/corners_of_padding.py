import jax.numpy as jnp
import numpy as np

x = np.zeros((3, 2), "float32")
np.testing.assert_array_equal(
    jnp.pad(x, 1, constant_values=(1, 2)), np.pad(x, 1, constant_values=(1, 2))
)
