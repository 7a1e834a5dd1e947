"""Every sampler of one variable against SciPy, at ordinary parameters and at extreme ones."""

import functools

import jax
import numpy as np
import pytest
from jax import random
from scipy import special, stats

from ..dtypes import limits, named
from ..test_random import FALSE_ALARM
from .device import compute

pytestmark = pytest.mark.operation

DRAWS = 40_000
# By the Dvoretzky-Kiefer-Wolfowitz inequality, a true sampler strays further only that often.
CDF_DISTANCE = np.sqrt(np.log(2 / FALSE_ALARM) / (2 * DRAWS))
PLACES = 400
ROUNDINGS = 8
FIXED = {"ordinary": ()}


def sizes(tiny, ordinary, huge):
    rows = {"tiny": tiny, "ordinary": ordinary, "huge": huge}
    return {name: row if isinstance(row, tuple) else (row,) for name, row in rows.items()}


def cdf_of(distribution):
    return lambda x, *parameters: distribution(*parameters).cdf(x)


def log_gamma_cdf(x, a):
    """SciPy's would underflow where most of a small `a`'s samples are."""
    return np.where(x < -50, np.exp(a * x - special.gammaln(a + 1)), special.gammainc(a, np.exp(x)))


# name: (the distribution function, the sets of parameters). Samplers take them in this order.
CONTINUOUS = {
    "normal": (cdf_of(stats.norm), FIXED),
    "cauchy": (cdf_of(stats.cauchy), FIXED),
    "exponential": (cdf_of(stats.expon), FIXED),
    "gumbel": (cdf_of(stats.gumbel_r), FIXED),
    "laplace": (cdf_of(stats.laplace), FIXED),
    "logistic": (cdf_of(stats.logistic), FIXED),
    "maxwell": (cdf_of(stats.maxwell), FIXED),
    "gamma": (cdf_of(stats.gamma), sizes(0.02, 2.5, 1e6)),
    "loggamma": (log_gamma_cdf, sizes(1e-5, 2.5, 1e5)),
    "beta": (
        cdf_of(stats.beta),
        sizes((1e-3, 2e-3), (2, 3), (1e5, 2e5)) | {"lopsided": (0.05, 1e5)},
    ),
    "chisquare": (cdf_of(stats.chi2), sizes(0.05, 3, 1e5)),
    "f": (cdf_of(stats.f), sizes((0.2, 0.3), (5, 7), (1e5, 1e5))),
    "t": (cdf_of(stats.t), sizes(0.2, 4, 1e7)),
    "pareto": (cdf_of(stats.pareto), sizes(0.1, 3, 1e4)),
    "lognormal": (cdf_of(stats.lognorm), sizes(1e-4, 1, 15)),
    "rayleigh": (lambda x, scale: stats.rayleigh.cdf(x / scale), sizes(1e-25, 2, 1e25)),
    "wald": (cdf_of(stats.invgauss), sizes(1e-4, 1.5, 1e5)),
    "weibull_min": (
        lambda x, scale, c: stats.weibull_min.cdf(x / scale, c),
        sizes((1, 0.1), (2, 1.5), (1, 1e4)),
    ),
    "triangular": (
        lambda x, low, mode, high: stats.triang.cdf(
            x, (mode - low) / (high - low), low, high - low
        ),
        sizes((0, 0, 1e-6), (-1, 0.5, 2), (-1e15, 1e15, 1e15)),
    ),
    "truncated_normal": (
        cdf_of(stats.truncnorm),
        sizes((-1e-6, 2e-6), (-1, 2), (-np.inf, np.inf)) | {"tail": (6, 9)},
    ),
}
DISCRETE = {
    "poisson": (cdf_of(stats.poisson), sizes(1e-6, 9.9, 1e8) | {"large": (3e4,)}),
    "binomial": (
        cdf_of(stats.binom),
        sizes((1e7, 1e-7), (30, 0.4), (1e7, 0.5)) | {"certain": (50, 1), "likely": (1e3, 0.999)},
    ),
    "geometric": (cdf_of(stats.geom), sizes(1e-8, 0.3, 1)),
    "bernoulli": (cdf_of(stats.bernoulli), sizes(0, 0.3, 1)),
}
# These take seconds to compile, and `gamma` itself runs in float64.
BUILT_ON_GAMMA = ("loggamma", "beta", "chisquare", "f", "t")
SAMPLERS = CONTINUOUS | DISCRETE
ENTRIES = [
    (name, dtype, size)
    for name, (_, rows) in SAMPLERS.items()
    for dtype in ("float32", "float64")
    for size in rows
    if dtype == "float32" or name not in BUILT_ON_GAMMA
]


@functools.cache
def sampler(name):
    """The parameters are arguments, so one program serves every set of them."""
    draw = getattr(random, name)
    return jax.jit(lambda key, *parameters: draw(key, *parameters, shape=(DRAWS,)))


def distance(sample, cdf, dtype, discrete):
    """The largest gap between the sample's distribution function and the true one.

    A sample may have been rounded a few times, or flushed to zero, so each stands for a range.
    """
    eps, smallest, largest = limits(named(dtype))
    ordered = np.sort(sample.astype(float)).clip(-largest, largest)
    x = np.unique(ordered[np.linspace(0, len(ordered) - 1, PLACES).astype(int)])
    blur = ROUNDINGS * (eps * np.abs(x) + smallest)
    with np.errstate(all="ignore"):
        low = np.where(x == -largest, 0, cdf(x - np.maximum(blur, 0.5 * discrete)))
        high = np.where(x == largest, 1, cdf(x + blur))
    below, up_to = (np.searchsorted(ordered, x, side) / len(ordered) for side in ("left", "right"))
    return np.max([low - below, up_to - high])


@pytest.mark.parametrize(("name", "dtype", "size"), ENTRIES)
def test_sampler(name, dtype, size, backend):
    cdf, rows = SAMPLERS[name]
    parameters = np.array(rows[size], dtype)
    sample = compute(sampler(name), [random.key(backend.seed), *parameters], backend, dtype)
    assert name in DISCRETE or sample.dtype == dtype
    assert not np.isnan(sample).any(), f"{np.isnan(sample).sum()} of {DRAWS} samples are NaN"
    gap = distance(sample, lambda x: cdf(x, *map(float, parameters)), dtype, name in DISCRETE)
    assert gap < CDF_DISTANCE, f"The distribution function is off by {gap:.3f}"


# A bias towards some values hardly moves a distribution function, so these are counted.
COUNTED_DRAWS = 1_000_000
CLASSES = 100
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# The share of a dtype's positive values to draw from. None is a power of 2.
SPANS = {"narrow": 0, "wide": 0.39, "nearly_all": 0.9}


def chance_if_even(sample, span):
    """How likely even draws from `range(span)` are to be this uneven, in low or in high digits."""
    classes = min(span, CLASSES)
    width = -(-span // classes)
    by_low = [len(range(start, span, classes)) for start in range(classes)]
    by_high = [min(width, span - start) for start in range(0, span, width)]
    values = sample.astype(np.uint64)
    chances = []
    for labels, sizes in (
        (values % np.uint64(classes), by_low),
        (values // np.uint64(width), by_high),
    ):
        counts = np.bincount(labels.astype(int), minlength=len(sizes))
        chances.append(stats.chisquare(counts, np.array(sizes, float) / span * len(values)).pvalue)
    return min(chances)


def assert_even(sample, span):
    __tracebackhide__ = True
    assert sample.min() >= 0 and sample.max() < span, "A draw is out of range"
    chance = chance_if_even(sample, span)
    assert chance > FALSE_ALARM, f"Some values are drawn more often than others (p = {chance:.1g})"


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_randint(dtype, span, backend):
    end = max(int(SPANS[span] * np.iinfo(dtype).max), 7)
    program = jax.jit(lambda key, end: random.randint(key, (COUNTED_DRAWS,), 0, end, dtype))
    sample = compute(program, [random.key(backend.seed), np.array(end, dtype)], backend, dtype)
    assert sample.dtype == dtype
    assert_even(sample, end)


# name: (a sampler of whole numbers, how many values it has)
EVEN = {
    "bits8": (lambda key, n: random.bits(key, (n,), "uint8"), 2**8),
    "bits16": (lambda key, n: random.bits(key, (n,), "uint16"), 2**16),
    "choice": (lambda key, n: random.choice(key, 90, (n,)), 90),
    "weighted_choice": (lambda key, n: random.choice(key, 90, (n,), p=np.full(90, 1 / 90)), 90),
    "categorical": (lambda key, n: random.categorical(key, np.zeros(7), shape=(n,)), 7),
    "rademacher": (lambda key, n: (random.rademacher(key, (n,), "int8") + 1) // 2, 2),
    "permutation": (
        lambda key, n: jax.vmap(lambda k: random.permutation(k, 5)[0])(random.split(key, n // 10)),
        5,
    ),
}


@pytest.mark.parametrize("name", EVEN)
def test_even_sampler(name, backend):
    draw, span = EVEN[name]
    program = jax.jit(lambda key: draw(key, COUNTED_DRAWS))
    assert_even(compute(program, [random.key(backend.seed)], backend, "int32"), span)
