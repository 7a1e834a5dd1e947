import jax
import numpy as np

rng = np.random.RandomState(0)
a = rng.randint(1, 4, (8, 2, 6, 7, 1, 8, 1, 1)).astype("float32")
b = rng.randint(1, 4, (6, 2, 1, 1, 7, 8, 8, 1)).astype("float32")
axes = ((5, 4), (5, 2)), ((1, 3, 0, 6, 2, 7), (1, 4, 6, 7, 0, 3))
got = jax.jit(lambda a, b: jax.lax.dot_general(a, b, axes, precision="highest"))(a, b)
np.testing.assert_array_equal(got, np.einsum("abcdefgh,cbehdfag->bdagch", a, b))
