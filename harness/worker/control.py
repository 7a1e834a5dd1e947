"""How fast the host was around a benchmark, and how busy. Every unpaired process measures this.

Nothing here touches JAX, so a slower plugin does not move it and a slower machine does.
"""

import contextlib
import functools
import os
import random
import statistics
import threading
import zlib
from dataclasses import replace
from pathlib import Path

from harness.shared.messages import Measurement
from harness.worker import stopwatch

CONTROL_SECONDS = 0.04
MAX_CONTROL_SECONDS = 0.2
MAX_THREADS = 8


class Control:
    """Measures the machine around a benchmark: create it before, and call `finish` after."""

    def __init__(self) -> None:
        self._start = _cpu_seconds()
        self._before = _host_rounds(CONTROL_SECONDS)
        self._began = stopwatch.now()

    def finish(self, measured: Measurement) -> Measurement:
        """Return the benchmark's measurement with the control's fields filled in."""
        seconds = min(
            max((stopwatch.now() - self._began) / 25, CONTROL_SECONDS), MAX_CONTROL_SECONDS
        )
        host = statistics.fmean(self._before + _host_rounds(seconds))
        total, busy, own = (b - a for a, b in zip(self._start, _cpu_seconds(), strict=True))
        load = min(max((busy - own) / total, 0.0), 1.0) if total > 0 else 0.0
        return replace(measured, host=host, load=round(load, 3))


@functools.cache
def _text() -> bytes:
    return bytes(random.Random(0).choices(range(16), k=40_000))


def _compress() -> None:
    for _ in range(6):
        zlib.compress(_text(), 1)  # releases the GIL


def _host_rounds(seconds: float) -> list[float]:
    """Time a fixed job on several cores at once.

    Of the jobs tried (a Python loop, a memory copy, one thread of this), it followed XLA's CPU
    timings best.
    """
    _text()
    count = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    rounds: list[float] = []
    while sum(rounds) < seconds:
        threads = [threading.Thread(target=_compress) for _ in range(count)]
        start = stopwatch.now()
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        rounds.append(stopwatch.now() - start)
    return rounds


def _cpu_seconds() -> tuple[float, float, float]:
    """So far, on this process's cores: all time, busy or stolen time, and its own time."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    total = idle = 0
    with contextlib.suppress(OSError):
        for line in Path("/proc/stat").read_text().splitlines():
            name, *ticks = line.split()
            if name in cores:
                total += sum(map(int, ticks[:8]))
                idle += int(ticks[3]) + int(ticks[4])
    tick = os.sysconf("SC_CLK_TCK")
    return total / tick, (total - idle) / tick, sum(os.times()[:4])
