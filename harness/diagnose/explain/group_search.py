"""Finds which of many settings cure a fault, by trying them in groups."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeVar

T = TypeVar("T")

Effect = Literal["cured", "same", "other"]
"""What a trial showed: the fault is gone, it is unchanged, or something else went wrong."""


def curing_sets(items: Sequence[T], effect: Callable[[list[T]], Effect]) -> Iterator[list[T]]:
    """Each item that cures it alone, and small sets that do so only together.

    A group that changes nothing is ruled out whole. One that breaks something else is split, since
    a single member may be why.
    """
    if not items or (found := effect(list(items))) == "same":
        return
    if len(items) == 1:
        if found == "cured":
            yield list(items)
        return
    first, second = list(items[: len(items) // 2]), list(items[len(items) // 2 :])
    any_inside = False
    for half in (first, second):
        for cure in curing_sets(half, effect):
            any_inside = True
            yield cure
    if found == "cured" and not any_inside:
        needed = _needed(first, second, effect)
        yield needed + _needed(second, needed, effect)


def _needed(items: list[T], given: list[T], effect: Callable[[list[T]], Effect]) -> list[T]:
    """Few of `items` that cure it beside `given`, where all of them do."""
    if len(items) == 1:
        return items
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    for half in (first, second):
        if effect(given + half) == "cured":
            return _needed(half, given, effect)
    needed = _needed(first, given + second, effect)
    return needed + _needed(second, given + needed, effect)
