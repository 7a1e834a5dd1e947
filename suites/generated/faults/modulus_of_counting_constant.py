import jax
import jax.numpy as jnp
import numpy as np

counting = np.arange(6, dtype="complex64")
got = jax.jit(lambda scale: scale * jnp.abs(jnp.asarray(counting)))(2.0)
np.testing.assert_allclose(got, [0, 2, 4, 6, 8, 10], rtol=1e-6)
