"""What a worker measures beside a benchmark's time: competition, the GPU's clock and memory."""

import os
import subprocess
import sys
import threading
import time

import pytest

from harness.backends import BACKENDS
from harness.worker.clocks import ClockReader
from harness.worker.controls import time_with_controls


@pytest.fixture
def one_core():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(before)])
    yield
    os.sched_setaffinity(0, before)


def outlast_a_time_slice():
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass


def test_timings_beside_a_busy_process_get_no_controls(one_core):
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile 1: 0"], stdout=-1
    ) as busy:
        try:
            busy.stdout.readline()
            rounds, blocks = time_with_controls(outlast_a_time_slice, 0.05, 0)
        finally:
            busy.kill()
    assert rounds and blocks == []


def test_the_clock_is_read_while_the_device_is_busy(monkeypatch):
    busy = threading.Event()

    def clock():
        time.sleep(0.02)  # the vendor's tool takes a while to start
        busy.clear()
        return (1400.0, True) if busy.wait(5) else (200.0, False)

    monkeypatch.setattr(BACKENDS["cuda"], "clock", clock)
    assert ClockReader("cuda").stop(busy.set) == (1400.0, True)


def test_peak_memory_on_the_cpu_is_what_the_benchmark_adds(real):
    source = """
        import jax, numpy as np
        BALLAST = np.ones(200 << 20, np.uint8)
        def test_a(jax_benchmark):
            jax_benchmark(jax.jit(lambda x: x + 1), jax.numpy.ones(10 << 20))
    """
    real.write("test_a.py", source)
    (sample,) = real.run("test_a.py").run.benchmarks[0].samples
    assert 80 << 20 <= sample.peak_bytes < 190 << 20
