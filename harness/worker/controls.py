"""Controls: fixed jobs that are timed beside an unpaired benchmark, to show the machine's speed.

They use only the standard library, so a slower plugin does not move them and a slower machine does.
Every unpaired process times one job before and after its benchmark (`Control`). On one core of the
CPU, seven more take turns with the benchmark's rounds (`time_with_controls`): a shared host slows
vector, scalar and memory-bound code by different amounts, and gate/controls.py fits a mix of them.
Baselines store their timings, so to change a job takes a new `Method`.
"""

import contextlib
import functools
import hashlib
import math
import mmap
import os
import random
import threading
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from harness.shared.messages import Measurement
from harness.worker import stopwatch
from harness.worker.competition import Competition
from harness.worker.interleaving import refill_caches

Block = list[float]
"""The benchmark's mean seconds per call, and then each control's median seconds."""

BLOCK_ROUNDS = 8
MIN_BLOCKS = 3
MAX_LOST = 0.02
"""A block is dropped if other processes took this share of the benchmark's or controls' time."""
ROUND_SECONDS = 0.002
BLOCK_SECONDS = 0.1
"""A slow benchmark is timed in only as many of a block's rounds as take this long."""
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
        host = fmean(self._before + _host_rounds(seconds))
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


@functools.cache
def _controls() -> list[Callable[[], object]]:
    """Each takes 0.1 to 0.5 ms. The buffers are mapped, to leave the benchmark's heap alone."""
    rng = random.Random(0)
    text = bytes(byte & 15 for byte in rng.randbytes(12_000))
    source, target = (memoryview(mmap.mmap(-1, 2 << 20, mmap.MAP_PRIVATE)) for _ in range(2))
    for start in range(0, len(source), 4096):
        source[start] = 1  # or every page would be the kernel's one page of zeros
    data, number = source[:160_000], rng.getrandbits(30_000)
    floats = [rng.random() for _ in range(15_000)]

    def loop() -> None:
        total = 0
        for n in range(4000):
            total += n * n

    def copy() -> None:
        target[:] = source

    return [
        lambda: zlib.compress(text, 1),
        loop,
        lambda: hashlib.blake2b(data).digest(),
        lambda: hashlib.md5(data, usedforsecurity=False).digest(),
        copy,
        lambda: number * number,
        lambda: math.fsum(floats),
    ]


def time_with_controls(
    call: Callable[[], object], per_call: float, seconds: float, least: int = MIN_BLOCKS
) -> tuple[list[float], list[Block]]:
    """Time a warm call for about `seconds`, in at `least` so many blocks.

    Returns its rounds, and the undisturbed blocks; or if most are disturbed, every round and none.
    """
    rounds: list[float] = []
    disturbed: list[list[float]] = []
    blocks: list[Block] = []
    _controls()
    deadline = stopwatch.now() + seconds
    with contextlib.closing(Competition()) as competition:
        while stopwatch.now() < deadline or len(blocks) + len(disturbed) < least:
            own, controls, lost = _time_block(call, per_call, competition)
            if lost > MAX_LOST:
                disturbed.append(own)
            else:
                rounds += own
                blocks.append([fmean(own), *controls])
    if len(blocks) < len(disturbed):
        return rounds + [seconds for own in disturbed for seconds in own], []
    return rounds, blocks


def _time_block(
    call: Callable[[], object], per_call: float, competition: Competition
) -> tuple[list[float], list[float], float]:
    """The benchmark's rounds, each control's median, and the share of time that was lost."""
    calls = math.ceil(ROUND_SECONDS / per_call)
    own: list[tuple[float, float]] = []
    controls: list[list[tuple[float, float]]] = []
    for number in range(BLOCK_ROUNDS):
        if number * per_call < BLOCK_SECONDS:
            refill_caches(call, per_call)
            own.append(competition.time(call, calls))
        controls.append([_time_control(control) for control in _controls()])
    lost = max(
        sum(lost for _, lost in timings) / sum(seconds for seconds, _ in timings)
        for timings in (own, [timing for row in controls for timing in row])
    )
    medians = [median(seconds for seconds, _ in column) for column in zip(*controls, strict=True)]
    return [seconds / calls for seconds, _ in own], medians, lost


def _time_control(control: Callable[[], object]) -> tuple[float, float]:
    """Its seconds, and those that it was off the CPU. A control never waits of its own accord."""
    control()
    used, start = time.thread_time(), stopwatch.now()
    control()
    seconds = stopwatch.now() - start
    return seconds, max(seconds - (time.thread_time() - used), 0.0)
