"""Measures the time that a process on one core loses to other processes."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from harness.worker import stopwatch


class Competition:
    """Create it once the benchmark is warm, so that it knows every thread. Close it after."""

    def __init__(self) -> None:
        self._threads: list[int] = []
        # On several cores, or beside a GPU, other work goes on while one thread waits its turn.
        if len(os.sched_getaffinity(0)) == 1:
            for thread in Path("/proc/self/task").glob("*/schedstat"):
                with contextlib.suppress(OSError):
                    self._threads.append(os.open(thread, os.O_RDONLY))

    def time(self, call: Callable[[], object], calls: int) -> tuple[float, float]:
        """The seconds that these calls take, and how many of those went to other processes.

        Time off the CPU alone would include the benchmark's own waits, and time in the run queue
        alone would include its threads' waits for each other. So it is the lesser of the two.
        """
        queued, used, start = self._queued(), stopwatch.cpu_time(), stopwatch.now()
        for _ in range(calls):
            call()
        seconds = stopwatch.now() - start
        off_cpu = seconds - (stopwatch.cpu_time() - used)
        return seconds, max(min(off_cpu, self._queued() - queued), 0.0)

    def _queued(self) -> float:
        nanoseconds = 0
        for thread in self._threads:
            with contextlib.suppress(OSError):  # it has ended
                nanoseconds += int(os.pread(thread, 64, 0).split()[1])
        return nanoseconds / 1e9

    def close(self) -> None:
        while self._threads:
            os.close(self._threads.pop())
