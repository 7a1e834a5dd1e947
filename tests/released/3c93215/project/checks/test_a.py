import itertools
import os

import plugin
import pytest

ticks = itertools.count()


def clock():
    return next(ticks) * plugin.COST * float(os.getenv("FROM_SETUP", "1")) / 1000


@pytest.mark.benchmark(timer=clock)
def test_step(benchmark):
    assert os.environ["MODE"] == os.getenv("WANTED", "fast")
    benchmark.pedantic(int, rounds=3)
