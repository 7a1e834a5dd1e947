"""Replays, profiles and cuts captured programs, in a process of its own."""

import contextlib
import functools
import gzip
import json
import math
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import editing, replaying
from .modules import main_function, operations_of, text_of
from .tensors import pack, unpack

MAX_CUTS = 48
MADE_UP = 4
MAX_INTERPRETED = 20_000
"""Elements of input and output. The interpreter is very slow."""

Fields = dict[str, Any]


def main(action: str, source: str, target: str) -> None:
    """Read programs from `source`, a line each, and write a line to `target` as each is done."""
    programs = [json.loads(line) for line in Path(source).read_text().splitlines()]
    _ask_for_devices(programs)
    with Path(target).open("w", buffering=1) as file:
        edit = {"cut": _cuts, "isolate": _isolated, "make-up": _made_up}.get(action)
        for found in edit(programs[0]) if edit else _replays(programs, action):
            file.write(json.dumps(found) + "\n")
    os._exit(0)


def _replays(programs: list[Fields], action: str) -> Iterator[Fields]:
    for program in programs:
        try:
            if action == "interpret":
                yield _compared(_interpret(program), program)
            else:
                program = _on_one_device(program) if action == "unsharded" else program
                yield _replay(_edited(program), action)
        except Exception as error:
            yield {"error": f"{type(error).__name__}: {error}"[:1000]}


def _replay(program: Fields, action: str) -> Fields:
    import jax

    jax.devices()
    started = time.perf_counter()
    executable = _compiled(program) if action == "run" else replaying.compile_program(program)
    found: Fields = {"compile_seconds": time.perf_counter() - started}
    if action == "profile":
        found["optimized"] = executable.hlo_modules()[0].to_string()
        found["temporary_bytes"] = executable.get_compiled_memory_stats().temp_size_in_bytes
    if program["inputs"] is None:
        return found
    outputs = replaying.execute(executable, replaying.place(program))[program["tokens"] :]
    if action in ("time", "profile"):
        found["seconds"] = replaying.fastest(executable, program)
        return found | ({"profile": _profile(executable, program)} if action == "profile" else {})
    return found | _compared(outputs, program)


_EXECUTABLES: dict[str, Any] = {}


def _compiled(program: Fields) -> Any:
    """Several calls of one program share its compilation."""
    if program["text"] not in _EXECUTABLES:
        _EXECUTABLES[program["text"]] = replaying.compile_program(program)
    return _EXECUTABLES[program["text"]]


def repeatable_call(program: Fields) -> Callable[[], object]:
    """A function that runs a program on its inputs, and waits for it."""
    _ask_for_devices([program])
    program = _edited({**program, "text": editing.without_donation(program["text"])})
    executable, inputs = replaying.compile_program(program), replaying.place(program)
    return lambda: replaying.execute(executable, inputs)


def _ask_for_devices(programs: list[Fields]) -> None:
    if (count := max(program["devices"] for program in programs)) > 1:
        flag = f"--xla_force_host_platform_device_count={count}"
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flag}"


def _compared(outputs: list[list[Any]], program: Fields) -> Fields:
    own = program["outputs"]
    return {
        "difference": replaying.difference(outputs, own) if own else 0.0,
        "outputs": list(map(_joined, outputs, own or [None] * len(outputs))),
    }


def _interpret(program: Fields) -> list[list[Any]]:
    """Run it in StableHLO's reference interpreter, which has none of XLA's code."""
    import numpy as np
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    tensors = [*program["inputs"], *program["outputs"]]
    if sum(math.prod(tensor["shape"]) for tensor in tensors) > MAX_INTERPRETED:
        raise NotImplementedError("it is too large")
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(program["text"])
        constants = ir.Module.create()
        with ir.InsertionPoint(constants.body):
            for tensor in program["inputs"]:
                mlir.ir_constant(np.array(unpack(tensor)))
        inputs = [op.attributes["value"] for op in constants.body if "value" in op.attributes]
        results = stablehlo.eval_module(module, inputs)
        return [
            [_values(result, unpack(like))]
            for result, like in zip(results, program["outputs"], strict=True)
        ]


def _values(attribute: Any, like: Any) -> Any:
    import numpy as np

    return np.broadcast_to(np.array(attribute), like.shape).astype(like.dtype)


def _joined(parts: list[Any], like: Fields | None) -> Fields:
    """An output as one tensor, which is spread over the devices as `like` is."""
    import numpy as np

    shards = like["shards"] if like else []
    if not (like and shards) or list(parts[0].shape) == list(like["shape"]):
        return pack(parts[0], shards)
    whole = np.zeros(like["shape"], parts[0].dtype)
    for part, place in zip(parts, shards, strict=True):
        whole[tuple(slice(*axis) for axis in place)] = part
    return pack(whole, shards)


def _on_one_device(program: Fields) -> Fields:
    if re.search(r"SPMDFullToShardShape|sdy\.manual_computation", program["text"]):
        raise NotImplementedError("it says what each device does")
    text = re.sub(r"num_partitions = \d+", "num_partitions = 1", program["text"])
    return {**program, "text": text, "devices": 1, "propagation": []}


def _profile(executable: Any, program: Fields) -> dict[str, float]:
    inputs = replaying.place(program)
    return seconds_by_operation(lambda: replaying.execute(executable, inputs))


def seconds_by_operation(call: Callable[[], object]) -> dict[str, float]:
    """What the profiler sees of one call. Empty if the backend has none."""
    import jax

    options = {}
    if hasattr(jax.profiler, "ProfileOptions"):
        options["profiler_options"] = jax.profiler.ProfileOptions()
        options["profiler_options"].host_tracer_level = 2
    seconds: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Exception):
        with jax.profiler.trace(folder, **options):
            call()
        for file in Path(folder).rglob("*.trace.json.gz"):
            for event in json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]:
                if name := event.get("args", {}).get("hlo_op"):
                    seconds[name] += event.get("dur", 0) / 1e6
    return dict(seconds)


def _cuts(program: Fields) -> Iterator[Fields]:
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


def _isolated(program: Fields) -> Iterator[Fields]:
    """The program with its edits made, and with only the one result."""
    place, edited = program["result"], _edited(program)
    with editing.editing(editing.without_donation(edited["text"])) as module:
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


def _made_up(program: Fields) -> Iterator[Fields]:
    """Copies with random numbers in place of its inputs, and of the arrays that it holds."""
    import numpy as np

    for seed in range(MADE_UP):
        random = np.random.default_rng(seed)
        with editing.editing(_edited(program)["text"]) as module:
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


def _edited(program: Fields) -> Fields:
    """The program as its `edits` ask."""
    edits = program["edits"]
    no_callbacks = edits["no_callbacks"] and "_callback" in program["text"]
    if not (edits["nudge"] or edits["trips"] or no_callbacks):
        return program
    with editing.editing(editing.without_donation(program["text"])) as module:
        if no_callbacks:
            editing.replace_calls_by_zeros(module, r"python_\w+_callback")
        if edits["trips"]:
            editing.cut_loops(module, edits["trips"])
            count = len(operations_of(main_function(module))[-1].operands)
            propagation = [*program["propagation"][:1], [False] * count]
            program = {**program, "propagation": propagation, "outputs": None}
        if edits["nudge"]:
            editing.nudge(module, edits["nudge"])
        return {**program, "text": text_of(module)}
