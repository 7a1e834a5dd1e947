import resource
from typing import Any

import jax
import numpy as np


def field(targets: Any, sources: Any, charges: Any) -> Any:
    offsets = targets[:, None, :] - sources[None, :, :]
    cubes = (offsets * offsets).sum(2, keepdims=True) ** 1.5
    return (charges[None, :, None] * offsets / cubes).sum(1)


count = 3000
points, charges = np.zeros((count, 3), "float32"), np.zeros(count, "float32")
compiled = jax.jit(field).lower(points, points, charges).compile()
# The compiler's own count leaves out what a library allocates.
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
compiled(points, points, charges).block_until_ready()
per_pair = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / count**2
assert per_pair < 4, f"it holds {per_pair:.0f} bytes for each pair of points"
