"""What all searches say of a program."""

from typing import Any

Array = Any
Shape = tuple[int, ...]

_SHARDED = 10


class InvalidError(Exception):
    """The operation does not take these operands."""


def require(condition: object) -> None:
    if not condition:
        raise InvalidError


def is_sharded(seed: int) -> bool:
    """The last digit of a seed says whether its program needs several devices."""
    return seed % _SHARDED == _SHARDED - 1
