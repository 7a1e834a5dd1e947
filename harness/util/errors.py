"""Errors that the user can put right. Only the command line and the plugin print them."""

import difflib
from collections.abc import Iterable


class HarnessError(Exception):
    """The message names the cause and the fix, and needs no traceback."""

    exit_code = 2


class InputError(HarnessError):
    """Wrong arguments, config or input file."""


class LaterFormatError(InputError):
    """A stored file is from a later release."""


class StackError(HarnessError):
    """The stack or its backend does not start, so there can be no verdict."""

    exit_code = 3


class UnavailableError(HarnessError):
    """Something outside the harness cannot be had now: a source, a package, a server, a lock."""

    exit_code = 3


class DiskFullError(HarnessError):
    """A file cannot be written for lack of space."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for a mistyped name: the nearest of `choices`, if one is near, then all of them."""
    names = sorted(choices)
    if not names:
        return "None is defined."
    return f"{guess(word, names)}Valid: {', '.join(names)}."


def guess(word: str, choices: Iterable[str]) -> str:
    """A question that names the nearest of `choices`, and a space; or '' if none is near."""
    near = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f"Did you mean '{near[0]}'? " if near else ""
