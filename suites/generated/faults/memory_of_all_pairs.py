from typing import Any

import jax
import numpy as np


def field(targets: Any, sources: Any, charges: Any) -> Any:
    offsets = targets[:, None, :] - sources[None, :, :]
    cubes = (offsets * offsets).sum(2, keepdims=True) ** 1.5
    return (charges[None, :, None] * offsets / cubes).sum(1)


count = 3000
points, charges = np.zeros((count, 3), "float32"), np.zeros(count, "float32")
memory: Any = jax.jit(field).lower(points, points, charges).compile().memory_analysis()
per_pair = memory.temp_size_in_bytes / count**2
assert per_pair < 1, f"it holds {per_pair:.0f} bytes for each pair of points"
