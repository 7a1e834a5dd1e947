"""The types of value in files that people write, which forgive letter case and spaces."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from harness.util.errors import InputError, suggest
from harness.util.files import located
from harness.util.text import name_of
from harness.util.validation import BadKeyError, parse

T = TypeVar("T")

MAX_DURATION = 1000 * 3600


class Table:
    """A base for dataclasses. Keys are read in any case, and an unknown key is an error."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        def fold(table: Any) -> Any:
            return _with_keys(table, key_of, [field.name for field in fields(source)])

        return core_schema.no_info_before_validator_function(fold, handler(source))


def key_of(text: str) -> str:
    return name_of(text).replace("-", "_")


def _with_keys(table: Any, fold: Callable[[str], str], valid: Sequence[str] = ()) -> Any:
    if not isinstance(table, dict):
        return table
    folded = {}
    for given, value in table.items():
        if valid and fold(given) not in valid:
            raise BadKeyError(given, f"is not a known key. {suggest(fold(given), valid)}")
        if fold(given) in folded:
            raise BadKeyError(given, "is given twice. Keep one.")
        folded[fold(given)] = value
    return folded


def load_written(cls: type[T], data: object, file: Path) -> T:
    """Build `cls` from a user's file, where paths start at its folder. Raises InputError."""
    try:
        return parse(cls, data, context=file.absolute().parent)
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None


def matching(pattern: str, rule: str) -> AfterValidator:
    """For `Annotated`: the text must match `pattern`. `rule` ends the error: "must be ..."."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def among(choices: Sequence[str]) -> AfterValidator:
    """For `Annotated`: the text must be one of `choices`."""

    def check(text: str) -> str:
        if text not in choices:
            raise BadKeyError("", f"cannot be '{text}'. {suggest(text, choices)}")
        return text

    return AfterValidator(check)


def between(low: float, high: float) -> Any:
    """For `Annotated`: a number in this range, and not text or a boolean."""
    return Field(strict=True, ge=low, le=high)


def _fraction(value: Any) -> Any:
    if isinstance(value, str) and (percent := re.fullmatch(r"\s*(\d+(\.\d+)?)\s*%\s*", value)):
        value = float(percent[1]) / 100
    elif type(value) not in (int, float) or value >= 1:
        value = 0
    if not value > 0:
        raise ValueError('must be a fraction between 0 and 1 or a percentage: 0.05 or "5%"')
    return value


def seconds_of(text: Any) -> float:
    """The seconds in a time such as `90s`, `10m` or `1.5h`. Raises ValueError."""
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smh])", name_of(str(text)))
    if not found or float(found[1]) == 0:
        raise ValueError('must be a time in s, m or h, such as "90s", "10m" or "1.5h"')
    seconds = float(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]]
    if seconds > MAX_DURATION:
        raise ValueError(f"must be at most {MAX_DURATION // 3600}h")
    return seconds


def _located(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be a path in quotes")
    return located(value.strip(), cast(Path, info.context))


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


Text = Annotated[
    str, AfterValidator(str.strip), matching("[^\0]*", "must not hold a NUL character")
]
Name = Annotated[Text, AfterValidator(str.lower)]
TextOrNumber = Annotated[Text, BeforeValidator(_as_text)]
Location = Annotated[Path, BeforeValidator(_located)]
Fraction = Annotated[float, BeforeValidator(_fraction)]
Seconds = Annotated[float, between(0, 10_000_000)]
Duration = Annotated[float, BeforeValidator(seconds_of)]
Variable = Annotated[Text, matching(r"(?a)[A-Za-z_]\w*", "is no name for an environment variable")]
Environment = dict[Variable, TextOrNumber]
ListOf = Annotated[list[T], BeforeValidator(lambda v: [v] if isinstance(v, str | dict) else v)]
"""A list, which may be written without brackets if it has one item."""
ByName = Annotated[dict[Name, T], BeforeValidator(lambda table: _with_keys(table, name_of))]
