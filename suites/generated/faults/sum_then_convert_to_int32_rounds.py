import jax
import numpy as np

x = np.full((4095, 3, 2, 2), 1.3125, "float32")
got = jax.jit(lambda x: x.sum((1, 2, 3)).astype("int32"))(x)
np.testing.assert_array_equal(got, x.sum((1, 2, 3)).astype("int32"))
