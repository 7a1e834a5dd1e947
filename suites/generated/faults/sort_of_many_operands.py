import numpy as np
from jax import lax

columns = np.random.RandomState(0).randint(0, 3, (20, 25)).astype("int32")
got = lax.sort(tuple(columns), num_keys=len(columns))
np.testing.assert_array_equal(got, columns[:, np.lexsort(columns[::-1])])
