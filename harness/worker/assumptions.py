"""Tries one thing that the harness assumes of a device. It prints what it found, or raises."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from harness.programs.actions import seconds_by_operation
from harness.worker.clocks import ClockReader
from harness.worker.device import check_device

SECOND_PROCESS_SECONDS = 90
TEST_BYTES = 64 << 20


def main(backend: str, action: str) -> None:
    if fault := check_device(backend):
        sys.exit(fault)
    print(ACTIONS[action](backend))


def _count_devices(backend: str) -> str:
    import jax

    return str(len(jax.local_devices()))


def _second_process(backend: str) -> str:
    boot = str(Path(__file__).parents[1] / "boot.py")
    command = [sys.executable, boot, __name__, backend, "count-devices"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, timeout=SECOND_PROCESS_SECONDS)
    if done.returncode:
        sys.exit(1)  # it has said why
    if fault := check_device(backend):
        sys.exit(f"the first process no longer computes: {fault}")
    return "both computed"


def _memory(backend: str) -> str:
    import jax
    import numpy as np

    def peak() -> int:
        found = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
        return sys.exit("memory_stats() has no peak_bytes_in_use") if found is None else int(found)

    before = peak()
    jax.block_until_ready(jax.device_put(np.ones(TEST_BYTES, np.uint8)))
    said = f"the peak rose by {(peak() - before) >> 20} MiB for an array of {TEST_BYTES >> 20}"
    return said if TEST_BYTES / 2 <= peak() - before <= 4 * TEST_BYTES else sys.exit(said)


def _work() -> Any:
    import jax
    import numpy as np

    matrix, square = jax.device_put(np.ones((512, 512), np.float32)), jax.jit(lambda x: x @ x)
    square(matrix)
    return lambda: jax.block_until_ready(square(matrix))


def _clock(backend: str) -> str:
    work = _work()
    clock, throttled = ClockReader(backend).stop(work)
    if clock is None:
        sys.exit("the vendor's tool is missing, or gave no clock")
    return f"{clock:.0f} MHz under load" + (", throttled" if throttled else "")


def _profile(backend: str) -> str:
    names = seconds_by_operation(_work())
    return f"it names {', '.join(sorted(names))}" if names else sys.exit("it names no operation")


ACTIONS = {
    "count-devices": _count_devices,
    "second-process": _second_process,
    "memory": _memory,
    "clock": _clock,
    "profile": _profile,
}
