"""Device memory: running out of it, and getting it back."""

import os
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import exhausted_memory
from .support import run_child


@pytest.mark.skipif("HARNESS_COMPILING" in os.environ, reason="its programs are not meant to fit")
def test_out_of_memory_is_an_error_and_the_device_lives_on(backend):
    # In a process of its own, because a backend that gets this wrong aborts.
    report = run_child(exhausted_memory.__name__)
    assert report["platform"] == backend.device.platform
    assert len(report["errors"]) == 3
    for error in report["errors"]:
        assert re.search("RESOURCE_EXHAUSTED|out of memory", error, re.IGNORECASE), error
    assert report["sums"] == [sum(range(1000)) + 1000 * n for n in range(3)]


def bytes_in_use(device):
    if device.platform != "cpu":
        return device.memory_stats()["bytes_in_use"]
    status = Path("/proc/self/status")
    if not status.exists():
        pytest.skip("only Linux reports the host memory in use")
    return 1024 * int(re.search(r"VmRSS:\s+(\d+)", status.read_text())[1])


def test_dropped_arrays_are_freed(backend):
    size, rounds = 2**26, 16
    fill = jax.jit(lambda n: jnp.full(size, n, np.uint8))
    assert int(fill(0)[-1]) == 0
    before = bytes_in_use(backend.device)
    for n in range(rounds):
        assert int(fill(n)[-1]) == n
    assert bytes_in_use(backend.device) - before < size * rounds / 4


def test_deleted_array_cannot_be_read():
    x = jnp.ones(3) + 1
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        np.asarray(x)
