"""Replays, profiles and cuts captured programs, in a process of its own."""

import contextlib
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

from . import deriving, editing, replaying
from .deriving import Fields
from .tensors import pack, unpack

MAX_INTERPRETED = 20_000
"""Elements of input and output. The interpreter is very slow."""

_DERIVATIONS = {"cut": deriving.cuts, "isolate": deriving.isolated, "make-up": deriving.made_up}
_EXECUTABLES: dict[str, Any] = {}


def main(action: str, source: str, target: str) -> None:
    """Read programs from `source`, a line each, and write a line to `target` as each is done."""
    programs = [json.loads(line) for line in Path(source).read_text().splitlines()]
    ask_for_devices(programs)
    with Path(target).open("w", buffering=1) as file:
        edit = _DERIVATIONS.get(action)
        for found in edit(programs[0]) if edit else _replays(programs, action):
            file.write(json.dumps(found) + "\n")
    os._exit(0)


def _replays(programs: list[Fields], action: str) -> Iterator[Fields]:
    for program in programs:
        try:
            if action == "interpret":
                yield _compared(_interpret(program), program)
            elif action.startswith("portable"):
                yield deriving.artifacts(program, made_up=action == "portable-made-up")
            else:
                program = _on_one_device(program) if action == "unsharded" else program
                yield replay(deriving.edited(program), action)
        except Exception as error:
            yield {"error": f"{type(error).__name__}: {error}"[:1000]}


def replay(program: Fields, action: str) -> Fields:
    """Compile and run it, and return the fields of a Replayed."""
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


def _compiled(program: Fields) -> Any:
    """Several calls of one program share its compilation."""
    if program["text"] not in _EXECUTABLES:
        _EXECUTABLES[program["text"]] = replaying.compile_program(program)
    return _EXECUTABLES[program["text"]]


def repeatable_call(program: Fields) -> Callable[[], object]:
    """A function that runs a program on its inputs, and waits for it."""
    program = deriving.edited(program)
    program["text"] = editing.without_donation(program["text"])
    executable, inputs = replaying.compile_program(program), replaying.place(program)
    return lambda: replaying.execute(executable, inputs)


def ask_for_devices(programs: list[Fields]) -> None:
    """Have the CPU start with as many virtual devices as they need."""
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
