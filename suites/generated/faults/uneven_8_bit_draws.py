import jax
import numpy as np

draws = jax.random.randint(jax.random.key(0), (1_000_000,), 0, 100, "uint8")
np.testing.assert_allclose(np.bincount(np.asarray(draws)), 10_000, rtol=0.06)  # six deviations
