import numpy as np
from jax import lax

a = np.array([[[1, 0], [2, 0]], [[3, 0], [1, 0]]], "float32")
x = lax.linalg.triangular_solve(a, np.ones((2, 2, 1), "float32"), left_side=True, lower=True)
assert not np.isfinite(x[:, 1]).any(), f"a division by zero gave {x[:, 1].ravel()}"
