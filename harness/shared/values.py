"""The numbers of one output."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_WORDS = {"true": "1", "false": "0", "": "nan", "none": "nan", "null": "nan"}


@dataclass(frozen=True, eq=False)
class Values:
    digest: str
    shape: tuple[int, ...] = ()
    dtype: str = ""
    """Empty for a file whose numbers cannot be read."""
    array: Array | None = None
    """None for such a file, and for a baseline's large array that is not in the store."""
    last_digit: Array | float = 0.0
    """If it was read from text, the worth of each element's last digit."""


def of_array(array: Array, last_digit: Array | float = 0.0) -> Values:
    digest = hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:24]
    return Values(digest, array.shape, array.dtype.name, array, last_digit)


def of_texts(numbers: Sequence[str]) -> Values:
    """Read numbers as they were written. True and false count as 1 and 0."""
    texts = [_WORDS.get(text.lower(), text.lower()) for text in numbers]
    if all(text.lstrip("+-").isdigit() and len(text) < 19 for text in texts):
        return of_array(np.array(texts, np.int64))
    return of_array(np.array(texts, np.float64), np.array(list(map(_last_digit, texts))))


def _last_digit(text: str) -> float:
    mantissa, _, exponent = text.partition("e")
    decimals = mantissa.partition(".")[2]
    return float(f"1e{int(exponent or 0) - len(decimals)}") if decimals or exponent else 0.0


def is_numeric(array: Array) -> bool:
    return bool(np.can_cast(array.dtype, np.clongdouble))
