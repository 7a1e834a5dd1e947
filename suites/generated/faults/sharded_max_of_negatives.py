import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

os.environ["XLA_FLAGS"] = (
    os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=4"
)
rows = NamedSharding(Mesh(np.array(jax.local_devices()[:4]), ["d"]), PartitionSpec("d"))
x = np.full((4, 2), -3, "float32")
f = jax.jit(lambda x: jax.lax.with_sharding_constraint(x, rows).max(0))
np.testing.assert_array_equal(f(x), x.max(0))
