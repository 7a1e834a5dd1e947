"""A program in one line, such as `sharded: pad > sum (half, extreme values)`."""

import math
import re
from dataclasses import dataclass

from . import dtypes
from .data import Condition
from .plan import Plan


@dataclass(frozen=True)
class Outline:
    form: tuple[str, ...]
    steps: tuple[str, ...]
    data: tuple[str, ...]
    """All in which its arrays differ from ordinary float32."""

    def __str__(self) -> str:
        data = f" ({', '.join(self.data)})" if self.data else ""
        return f"{', '.join(self.form) or 'jit'}: {' > '.join(self.steps)}{data}"

    def place_in(self, other: "Outline") -> int | None:
        """Where its steps start among those of a program that has all that it has."""
        if not ({*self.form} <= {*other.form} and {*self.data} <= {*other.data}):
            return None
        count = len(self.steps)
        places = range(len(other.steps) - count + 1)
        return next((n for n in places if other.steps[n : n + count] == self.steps), None)


def outline_of(plan: Plan, *conditions: Condition) -> Outline:
    words = sorted({dtypes.described(dtype) for dtype in plan.dtypes} - {"float32"})
    empty = not all(map(math.prod, [plan.shape, *(step.shape for step in plan.steps)]))
    data = (
        *words,
        *(["empty"] if empty else []),
        *sorted({condition.name for condition in conditions} - {""}),
    )
    return Outline(tuple(plan.form), tuple(plan.names), data)


def parse(text: str) -> Outline | None:
    if not (match := re.fullmatch(r"(.+): ([^(]+?)(?: \((.+)\))?", text)):
        return None
    form = () if match[1] == "jit" else tuple(match[1].split(", "))
    return Outline(
        form, tuple(match[2].split(" > ")), tuple(match[3].split(", ") if match[3] else ())
    )
