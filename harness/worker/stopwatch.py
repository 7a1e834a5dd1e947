"""The clocks that a worker times with, which a test cannot freeze.

Tools such as freezegun replace each module's own reference to a function of `time`, so these are
other objects. The first is the clock of `time.perf_counter`.
"""

import functools
import time

now = functools.partial(time.clock_gettime, time.CLOCK_MONOTONIC)
cpu_time = functools.partial(time.clock_gettime, time.CLOCK_PROCESS_CPUTIME_ID)
