"""Random choices that are the same in every Python: only `random()` is promised to be."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def between(self, low: int, high: int) -> int:
        """With both ends."""
        return low + int(self._random() * (max(high, low) - low + 1))

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: Mapping[T, int]) -> T:
        ticket = self.between(1, sum(weights.values()))
        for option, weight in weights.items():
            ticket -= weight
            if ticket <= 0:
                return option
        raise ValueError("every weight is zero")

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def length(self, bits: int) -> int:
        """About 2**bits: that, one either side of it, or anything down to half."""
        power = 1 << max(bits, 0)
        anything = self.between(power // 2 + 1, power)
        return max(self.one_of([power, power, power - 1, power + 1, anything, anything]), 1)
