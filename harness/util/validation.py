"""Loads parsed TOML and JSON into dataclasses with pydantic, with errors that name file and key."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from harness.util.credentials import scrub
from harness.util.errors import InputError, LaterFormatError, suggest
from harness.util.files import read_json

T = TypeVar("T")

# The end of a sentence for each of pydantic's error types. The fields come from its `ctx`.
_RULES = {
    "string_type": "must be text in quotes",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "finite_number": "must be a number",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "dict_type": "must be a table",
    "dataclass_type": "must be a table",
    "greater_than": "must be above zero",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "value_error": "{error}",
}


class BadKeyError(ValueError):
    """A validator's error: a key inside the value, or '', and the rest of a sentence about it."""


@functools.cache
def _adapter(cls: Any) -> TypeAdapter[Any]:
    # pydantic takes no config for a bare dataclass, but passes one down to the items of a list.
    return TypeAdapter(list[cls], config=ConfigDict(allow_inf_nan=False))


def parse(cls: type[T], data: object, context: object = None) -> T:
    """Build `cls` from parsed data. Raises ValueError, with a sentence that names the key."""
    try:
        return cast(T, _adapter(cast(Any, cls)).validate_python([data], context=context)[0])
    except ValidationError as error:
        # A wrong value says more than a missing one.
        first = min(error.errors(), key=lambda found: found["type"] == "missing")
        raise ValueError(_describe(first)) from None


def _describe(error: ErrorDetails) -> str:
    path, value, context = list(error["loc"][1:]), error["input"], error.get("ctx", {})
    given = scrub(repr(value))[:60]
    if isinstance(context.get("error"), BadKeyError):
        name, problem = context["error"].args
        path += [name] if name else []
    elif error["type"] == "missing":
        problem = "is missing."
    elif error["type"] == "literal_error":
        choices = re.findall("'(.*?)'", context["expected"])
        problem = f"cannot be {given}. {suggest(str(value), choices)}"
    else:
        rule = _RULES.get(error["type"], "is not valid").format(**context)
        problem = f"{rule} (it is {given})."
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path)
    return f"{''.join(parts).removesuffix('.[key]')[1:] or 'the file'} {problem}"


def load_stored(cls: type[T], data: object, file: Path, fix: str) -> T:
    """Build `cls` from data that the harness wrote. If it is damaged, raises InputError(`fix`)."""
    try:
        return parse(cls, data)
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error} {fix}") from None


def read_stored(cls: type[T], file: Path, newest: int, fix: str) -> T:
    """Read a JSON file of format `newest` or older. Raises InputError, which ends with `fix`."""
    data = read_json(file, fix)
    check_format(data, newest, file, fix)
    return load_stored(cls, data, file, fix)


def check_format(data: object, newest: int, file: Path, fix: str) -> None:
    """Raise InputError if the data has no format version, or one from a later release."""
    found = data.get("format") if isinstance(data, Mapping) else None
    if type(found) is not int or found < 1:
        raise InputError(f"{file} is damaged: it has no format number. {fix}")
    if found > newest:
        raise LaterFormatError(
            f"{file} has format {found}, and this release reads up to {newest}. "
            "Upgrade the harness."
        )
