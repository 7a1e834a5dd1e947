"""Times a benchmark on one core in turn with seven controls, which show the core's speed.

A shared host changes speed from second to second, and not alike for vector, scalar and memory-bound
code. So no one control follows every benchmark, but a weighted mix does (gate/controls.py). They
use only the standard library, so that they do not change with the stack. Baselines store their
timings: to change one of them takes a new `Method`.
"""

import functools
import hashlib
import math
import mmap
import random
import time
import zlib
from collections.abc import Callable
from contextlib import closing
from statistics import fmean, median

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
    with closing(Competition()) as competition:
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
