"""The order of the programs. A seed is a place in it, and gives the same program on any stack.

A round has one program for each producer, consumer and edge condition. Each round gives such a
combination the next form, and draws its operations, shapes and dtypes anew.
"""

import contextlib
import itertools
import math
from dataclasses import replace

from ..choices import Choices
from ..program import InvalidError, Shape, is_sharded
from . import dtypes
from .forms import WRAPPERS
from .plan import DERIVATIVES, MAKERS, Passing, Plan

VERSION = 3
"""Raise it with any change to the program that a seed gives."""
BATCH = 24
"""How many programs share a compilation."""

# Nothing is fused with these, and each takes long to compile, so they count as one family.
_LIBRARY = ("fft", "fft", "linalg", "random", "callback", "special", "barrier")
_NAMES = {
    family: [maker.name for maker in MAKERS.values() if maker.family == family]
    for family in dict.fromkeys(maker.family for maker in MAKERS.values())
}
FAMILIES = [*(family for family in _NAMES if family not in _LIBRARY), "library"]
# A third step, which makes the input a temporary or gives the result a consumer.
_THIRD = {"arithmetic": 8, "reshape": 3, "transpose": 2} | dict.fromkeys(
    ("slice", "dynamic_slice", "update", "copy_within", "pad", "concatenate", "broadcast"), 1
)

EDGES = {
    False: ("none", "overlap", "constant", "axis of 1", "axis of 0", "high rank"),
    True: ("none", "one element a shard", "uneven shards"),
}
"""Those that are fixed when a program is compiled. `data.py` has the others."""
_FORMS = ("", "wrapped", "vmap", "", "derivative", "scan", "", "wrapped", "repeated")
_PASSING: list[Passing] = ["", "", "", "", "donated", "constant operands"]
_STRIDE = 2003  # a prime, so that neighbouring programs differ in all three respects
_TRIES = 40


def combinations(sharded: bool) -> int:
    return len(FAMILIES) ** 2 * len(EDGES[sharded])


def batches_in_a_round(sharded: bool) -> int:
    return math.ceil(combinations(sharded) / BATCH)


def seeds_of(batch: int, sharded: bool) -> range:
    """The last digit of a seed says whether it is sharded."""
    return range(batch * BATCH * 10 + 9 * sharded, (batch + 1) * BATCH * 10, 10)


def combination(seed: int) -> tuple[str, str, str]:
    """The families of the producer and the consumer, and the edge condition."""
    sharded = is_sharded(seed)
    place = seed // 10 % (batches_in_a_round(sharded) * BATCH)
    pair, edge = divmod(place * _STRIDE % combinations(sharded), len(EDGES[sharded]))
    producer, consumer = divmod(pair, len(FAMILIES))
    return FAMILIES[producer], FAMILIES[consumer], EDGES[sharded][edge]


def generate(seed: int) -> Plan:
    choose, sharded = Choices(seed), is_sharded(seed)
    number, place = divmod(seed // 10, batches_in_a_round(sharded) * BATCH)
    producer, consumer, edge = combination(seed)
    x64 = (number + place // BATCH) % 7 == 0
    form = _FORMS[(number + place) % len(_FORMS)]
    for attempt in itertools.count():
        # What cannot be had is given up: the form, then the edge, then the direct connection.
        patience = attempt // _TRIES
        with contextlib.suppress(InvalidError):
            recipe = _recipe(choose, [producer, *(["convert"] if patience > 2 else []), consumer])
            shape = _shape(choose, edge if patience < 2 else "none", sharded)
            dtype = _dtype(choose, x64)
            plan = Plan(shape, dtype, recipe, choose.between(1, 999), x64, edge == "overlap")
            return _in_form(choose, plan, form if patience < 1 else "", edge, sharded)
    raise AssertionError


def _recipe(choose: Choices, families: list[str]) -> tuple[tuple[str, int], ...]:
    third = [choose.weighted(_THIRD)]
    # A compiler merges like with like, so one in three repeats the producer or the consumer.
    repeats = [families[:1] + families, families + families[-1:]]
    families = choose.one_of([*repeats, *[third + families] * 2, families + third, families])
    families = [choose.one_of(_LIBRARY) if name == "library" else name for name in families]
    return tuple((choose.one_of(_NAMES[name]), choose.between(0, 1 << 20)) for name in families)


def _dtype(choose: Choices, x64: bool) -> str:
    usual = dtypes.WIDE if x64 and choose.chance(0.8) else dtypes.USUAL
    return choose.weighted(dtypes.NARROW if choose.chance(0.12) else usual)


def _shape(choose: Choices, edge: str, sharded: bool) -> Shape:
    if edge == "high rank":
        return tuple(choose.one_of([2, 2, 2, 1, 1, 3]) for _ in range(choose.between(7, 12)))
    rank = choose.one_of([1, 1, 2, 2, 2, 3, 3, 4])
    if edge == "one element a shard":
        return tuple(choose.one_of([4, 4, 4, 2]) for _ in range(rank))
    if sharded:
        lengths = [1, 2, 3, 5, 6, 7, 9] if edge == "uneven shards" else [4, 8, 8, 12, 16]
        return tuple(choose.one_of(lengths) for _ in range(min(rank, 3)))
    shape = [choose.between(2, 9 if rank < 4 else 5) for _ in range(rank)]
    axis = choose.between(0, rank - 1)
    if edge.startswith("axis of"):
        shape[axis] = int(edge[-1])
    elif choose.chance(0.25):  # past the width of a vector register
        shape[axis] = choose.length(choose.between(4, 8 - rank))
    return tuple(shape)


def _in_form(choose: Choices, plan: Plan, form: str, edge: str, sharded: bool) -> Plan:
    transform = {"wrapped": "", "derivative": choose.one_of(DERIVATIVES)}.get(form, form)
    count = choose.between(1, 2) if form == "wrapped" else choose.chance(0.15)
    return replace(
        plan,
        transform=transform,
        wrappers=tuple(choose.one_of([*WRAPPERS]) for _ in range(count)),
        passing="constant" if edge == "constant" else choose.one_of(_PASSING),
        two_results=not transform and choose.chance(0.2),
        sharded=sharded,
    )
