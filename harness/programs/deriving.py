"""Makes other programs from a saved one. Each is a dict with the fields of a Program."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from . import editing, portable
from .modules import GENERIC, main_function, operations_of, text_of
from .tensors import pack, unpack

MAX_CUTS = 48
MADE_UP = 4
MAX_TABLE = 16
"""In a capture, an array with no more elements is taken for part of the code, and not for data."""

_CALLBACK = r"python_\w+_callback"

Fields = dict[str, Any]


def cuts(program: Fields) -> Iterator[Fields]:
    """For operations of the main function in turn, the program that returns that one's results."""
    count = len(program["operations"]) - 1  # the last is the return
    for end in sorted({(n + 1) * count // MAX_CUTS - 1 for n in range(MAX_CUTS)} - {-1}):
        with editing.editing(editing.without_donation(program["text"])) as module:
            operations = operations_of(main_function(module))
            results = list(operations[end].results)
            trivial = re.search(
                "constant|sharding", operations[end].name + program["operations"][end]
            )
            if trivial or not results or not all(str(r.type).startswith("tensor") for r in results):
                continue
            editing.set_results(module, results)
            for operation in reversed(operations_of(main_function(module))[:-1]):
                if not any(list(result.uses) for result in operation.results):
                    operation.erase()
            yield {
                **program,
                "text": text_of(module),
                "propagation": [*program["propagation"][:1], [False] * len(results)],
                "operations": program["operations"][: end + 1],
                "lines": program["lines"][: end + 1],
                "outputs": None,
            }


def isolated(program: Fields) -> Iterator[Fields]:
    """The program with its edits made, and with only the one result."""
    place, text = program["result"], edited(program)["text"]
    with editing.editing(editing.without_donation(text)) as module:
        results = list(operations_of(main_function(module))[-1].operands)
        editing.set_results(
            module, [*results[: program["tokens"]], results[program["tokens"] + place]]
        )
        yield {
            **program,
            "text": text_of(module),
            "propagation": [*program["propagation"][:1], [False]],
            "outputs": [program["outputs"][place]],
            "edits": {},
        }


def made_up(program: Fields) -> Iterator[Fields]:
    """Copies with random numbers in place of its inputs, and of the arrays that it holds."""
    import numpy as np

    for seed in range(MADE_UP):
        random = np.random.default_rng(seed)
        with editing.editing(edited(program)["text"]) as module:
            editing.replace_arrays(module, functools.partial(_like, random))
            inputs = program["inputs"] and [
                pack(_like(random, unpack(tensor)), tensor["shards"])
                for tensor in program["inputs"]
            ]
            yield {**program, "text": text_of(module), "inputs": inputs, "lines": [], "source": ""}


def _like(random: Any, array: Any) -> Any:
    """Random numbers that share only its shape, its type, its sign and its size to a power of 2."""
    import numpy as np

    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < 0.5)
    values = np.nan_to_num(array.astype(complex), nan=0, posinf=0, neginf=0)
    size = 2.0 ** np.ceil(np.log2(np.abs(values).max(initial=0) or 1))
    parts = random.uniform(-size if (values.real < 0).any() else 0, size, (2, *array.shape))
    return np.asarray(parts[0] + 1j * parts[1] if array.dtype.kind == "c" else parts[0]).astype(
        array.dtype
    )


def artifacts(program: Fields, *, made_up: bool) -> Fields:
    """Its modules as portable artifacts by platform, its own under ''; and any made-up inputs."""
    import numpy as np

    def like(array: Any) -> Any:
        """Each platform's module must get the same numbers."""
        return _like(np.random.default_rng([array.size, array.ndim]), array)

    found = {}
    for platform, text in {"": program["text"], **program["variants"]}.items():
        with editing.editing(text) as module:
            editing.replace_calls_by_zeros(module, _CALLBACK)
            if platform == GENERIC:
                editing.decompose(module)
            if made_up:
                editing.replace_arrays(module, like, MAX_TABLE)
            text = text_of(module)
        try:
            found[platform] = portable.to_artifact(text, program["devices"])
        except Exception:
            if not platform:
                raise
    random = np.random.default_rng(0)
    inputs = program["inputs"] or [] if made_up else []
    return {
        "artifacts": found,
        "outputs": [pack(_like(random, unpack(t)), t["shards"]) for t in inputs],
    }


def edited(program: Fields) -> Fields:
    """The program as text, with its `edits` made."""
    edits, text = program["edits"], program["text"]
    if program.get("artifact"):
        text = portable.from_artifact(program["artifact"])
    program = {**program, "text": text, "artifact": "", "edits": {}}
    no_callbacks = edits.get("no_callbacks") and "_callback" in text
    precise = edits.get("highest_precision") and re.search("dot_general|convolution", text)
    if not (edits.get("nudge") or edits.get("trips") or no_callbacks or precise):
        return program
    with editing.editing(editing.without_donation(text) if edits.get("trips") else text) as module:
        if no_callbacks:
            editing.replace_calls_by_zeros(module, _CALLBACK)
        if precise:
            editing.use_highest_precision(module)
        if edits.get("trips"):
            editing.cut_loops(module, edits["trips"])
            count = len(operations_of(main_function(module))[-1].operands)
            program |= {
                "propagation": [*program["propagation"][:1], [False] * count],
                "outputs": None,
            }
        if edits.get("nudge"):
            editing.nudge(module, edits["nudge"])
        return program | {"text": text_of(module)}
