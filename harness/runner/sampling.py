"""Chooses a few tests that are spread over a large suite."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from harness.shared.ids import file_of, function_of

FAVOUR = 4
"""How much likelier a test is to be chosen if it is named after a primitive that matters."""
_OTHER_NAMES = {"dot": ("matmul", "einsum"), "gather": ("index", "take"), "scatter": ("update",)}
_SAYS_NOTHING = {"general", "dilated", "type", "element", "dim", "jit", "pjit", "call", "custom"}


def spread_sample(tests: Sequence[str], size: int, primitives: Collection[str] = ()) -> set[str]:
    """The same tests give the same sample, and one test more or less changes it little.

    Each test function gets a second case only after all have had one. Among equals, files have
    the same weight, however many functions they hold.
    """
    words = {word for name in primitives for word in _words(name)} - _SAYS_NOTHING
    words |= {other for word in words for other in _OTHER_NAMES.get(word, ())}
    functions = defaultdict(list)
    for test in sorted(tests, key=_uniform):
        functions[function_of(test).rstrip("0123456789_")].append(test)
    in_file: dict[str, int] = defaultdict(int)
    for function in functions:
        in_file[file_of(function)] += 1

    def key(function: str) -> float:
        favoured = not words.isdisjoint(_words(function.rpartition("::")[2]))
        weight = (FAVOUR if favoured else 1) / in_file[file_of(function)]
        return -math.log(_uniform(function)) / weight  # the least are a weighted sample

    keys = {function: key(function) for function in functions}
    ranked = sorted(
        (place, keys[function], test)
        for function, cases in functions.items()
        for place, test in enumerate(cases)
    )
    return {test for _, _, test in ranked[:size]}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Za-z][a-z]{2,}", name)]


def _uniform(text: str) -> float:
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return (int.from_bytes(digest[:6], "big") + 1) / 2**48
