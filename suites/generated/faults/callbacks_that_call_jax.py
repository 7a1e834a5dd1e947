import faulthandler
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

square = jax.jit(lambda a: a @ a)


def on_host(a: Any) -> Any:
    return np.asarray(square(a))


faulthandler.dump_traceback_later(20, exit=True)  # the fault is a deadlock
unit = jnp.eye(512)
queued = [jax.pure_callback(on_host, unit, n * unit) for n in range(64)]
np.testing.assert_array_equal([np.asarray(a)[0, 0] for a in queued], np.arange(64) ** 2)
faulthandler.cancel_dump_traceback_later()
