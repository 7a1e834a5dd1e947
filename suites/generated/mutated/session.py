"""Verifies and runs a mutant, in the process where a crash costs nothing else."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import jax
import ml_dtypes
import numpy as np
from jax._src.config import enable_x64
from jax._src.interpreters import mlir
from jaxlib.mlir import ir

from harness.programs import replaying

from . import graph
from .graph import CONSTANT, Block, Step, Value
from .pieces import is_usable

DATA_SETS = 3
NUDGE_EPS = 4
NUDGED_RUNS = 24
SPREADS = 8
FLOOR_EPS, HALF_FLOOR_EPS = 128, 4
_INFERRED = re.compile(r'"-":(\d+):\d+: [^\n]*inferred type\(s\) ([^\n]*) are incompatible')
_OPCODE = re.compile(r" ([a-z][\w-]*)\(|kind=(\w+)|custom_call_target=\"(\w+)")
_REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window", "stablehlo.select_and_scatter")


Steps = list[tuple[Block, Any]]
"""Each step as a program of its own, with its executable."""


@dataclass(frozen=True)
class Mismatch:
    """The first element that is wrong."""

    result: int
    at: tuple[int, ...]
    want: complex
    allowed: float


@dataclass(frozen=True)
class Verdict:
    status: Literal["right", "wrong", "refused", "not compared"]
    text: str = ""
    data_set: int = 0
    mismatch: Mismatch | None = None


@functools.cache
def _context() -> Any:
    return mlir.make_ir_context()


def verified(program: Block) -> Block | None:
    """With the result types that the verifier infers. None if it is invalid."""
    for _ in range(len(program.steps) + 1):
        if not (program.results and all(map(is_usable, program.steps))):
            return None
        try:
            ir.Module.parse(graph.text_of(program), _context())
            return program
        except (ir.MLIRError, IndexError, OverflowError) as error:
            found = _INFERRED.search(str(error))
        if not found:
            return None
        old = program.steps[int(found[1]) - 2].results
        new = [graph.value_of(tensor[0]) for tensor in graph.TENSOR.finditer(found[2])]
        if len(new) != len(old) or any(a.dtype != b.dtype for a, b in zip(old, new, strict=True)):
            return None
        changes = {a: Value(a.number, b.shape, b.dtype) for a, b in zip(old, new, strict=True)}
        program = graph.substituted(program, changes)
    return None


def made_up(shape: tuple[int, ...], name: str, seed: int, data_set: int) -> Any:
    """Whole numbers, fractions below 1, or numbers of both signs. Scripts hold a copy of this."""
    random, dtype = (
        np.random.RandomState([seed, data_set]),
        np.dtype(getattr(ml_dtypes, name, name)),
    )
    if dtype.kind == "b":
        return np.asarray(random.rand(*shape) < 0.5)
    if dtype.kind in "iu" or data_set == 0:
        low, high = [(1, 5), (0, 3), (-3 if dtype.kind == "i" else 0, 40)][data_set]
        real, imaginary = random.randint(low, high, (2, *shape))
    else:
        real, imaginary = random.uniform(*[(0.1, 0.9), (-3, 3)][data_set - 1], (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def recipes(program: Block) -> list[tuple[tuple[int, ...], str, int]]:
    """For each argument, what `made_up` needs. Shrinking leaves the others' data as it is."""
    return [(v.shape, graph.DTYPES[v.dtype].name, v.number % 2**32) for v in program.arguments]


def _inputs(program: Block, data_set: int) -> list[Any]:
    return [made_up(*recipe, data_set) for recipe in recipes(program)]


@functools.lru_cache(maxsize=2000)
def _compiled(text: str, optimized: bool) -> Any:
    jax.config.update("jax_disable_most_optimizations", not optimized)
    try:
        return replaying.compile_program({"text": text, "devices": 1, "propagation": []})
    finally:
        jax.config.update("jax_disable_most_optimizations", False)


def _run(executable: Any, arrays: list[Any]) -> list[Any]:
    inputs = [jax.device_put(array, jax.devices()[0]) for array in arrays]
    return [np.asarray(parts[0]) for parts in replaying.execute(executable, inputs)]


def _alone(program: Block, step: Step) -> Block:
    """Constants are arguments, but for scalars that a region may need as they are."""
    needed = graph.needs(step) if step.regions else []
    kept = [s for s in program.steps if s.name == CONSTANT and s.results[0] in needed]
    return graph.program_of((*(s for s in kept if not s.results[0].shape), step))


def _eps(dtype: Any) -> float:
    if dtype.kind in "biu":
        return 0.0
    return float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]


def _wide(array: Any) -> Any:
    return array.astype(complex if array.dtype.kind == "c" else float)


def _stepwise(program: Block, steps: Steps, inputs: list[Any], nudge: int = 0) -> list[Any] | None:
    """None if a step gives what is not finite, which compilers may treat freely."""
    random = np.random.RandomState(nudge)

    def nudged(array: Any) -> Any:
        if not (nudge and _eps(array.dtype)):
            return array
        parts = random.uniform(-1, 1, (2, *array.shape)) * NUDGE_EPS * _eps(array.dtype)
        factor = 1 + parts[0] + (1j * parts[1] if array.dtype.kind == "c" else 0)
        return np.asarray(_wide(array) * factor).astype(array.dtype)

    values = dict(zip(program.arguments, map(nudged, inputs), strict=True))
    values |= {s.results[0]: nudged(graph.array_of(s)) for s in program.steps if s.name == CONSTANT}
    for alone, executable in steps:
        results = _run(executable, [values[value] for value in alone.arguments])
        if any(_eps(r.dtype) and not np.isfinite(r).all() for r in results):
            return None
        values |= dict(zip(alone.results, map(nudged, results), strict=True))
    return [values[value] for value in program.results]


def _is_specified(program: Block) -> bool:
    """A reduction may add its start any number of times, so that must be the one that it had."""
    own = {s.results[0] for s in graph.walk(program) if s.name == CONSTANT and not s.mutated}
    return all(s.operands[-1] in own for s in graph.walk(program) if s.name in _REDUCTIONS)


def screen(program: Block) -> set[str] | None:
    """Compile it quickly and run it. Returns the opcodes that the compiler's passes have left.

    None if it raises: that is mostly a refusal, which is not worth a fresh process.
    """
    try:
        with enable_x64(True):
            executable = _compiled.__wrapped__(graph.text_of(program), False)
            _run(executable, _inputs(program, 0))
        optimized = executable.hlo_modules()[0].to_string()
    except Exception:
        return None
    return {"".join(found) for found in _OPCODE.findall(optimized)}


def examine(program: Block) -> Verdict:
    """Compile it as a user would, and compare it with its steps run one at a time."""
    with enable_x64(True), np.errstate(all="ignore"):
        alone = [_alone(program, step) for step in program.steps if step.name != CONSTANT]
        try:
            steps = [(each, _compiled(graph.text_of(each), False)) for each in alone]
        except Exception as error:
            return Verdict("refused", str(error))
        executable = _compiled.__wrapped__(graph.text_of(program), True)
        verdict = Verdict("not compared")
        for data_set in range(DATA_SETS):
            inputs = _inputs(program, data_set)
            got = _run(executable, inputs)
            want = _stepwise(program, steps, inputs) if _is_specified(program) else None
            if want is None:
                continue
            nudges = range(1, NUDGED_RUNS + 1)
            if found := mismatch(got, want, (_stepwise(program, steps, inputs, n) for n in nudges)):
                text = (
                    f"At {found.at}, result {found.result} is {got[found.result][found.at]}. "
                    f"Its operations, run one at a time, give {found.want}."
                )
                return Verdict("wrong", text, data_set, found)
            verdict = Verdict("right")
    return verdict


def mismatch(
    got: list[Any], want: list[Any], nudged: Iterable[list[Any] | None]
) -> Mismatch | None:
    """An element may be off by several times as far as any nudged run has moved it.

    A whole number that a nudge moves at all is not compared.
    """
    floors = list(map(_floor, want))
    allowed = [np.full(w.shape, floor) for w, floor in zip(want, floors, strict=True)]

    def first() -> Mismatch | None:
        for n, (g, w) in enumerate(zip(got, want, strict=True)):
            wrong = (g != w) & ~(np.abs(_wide(g) - _wide(w)) < allowed[n]) & np.isfinite(allowed[n])
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                return Mismatch(n, at, w[at].item(), float(allowed[n][at]))
        return None

    for moved in nudged if first() else ():
        if moved is None:
            return None
        for n, (w, m) in enumerate(zip(want, moved, strict=True)):
            spread = np.abs(_wide(m) - _wide(w)) if floors[n] else np.where(m == w, 0, np.inf)
            allowed[n] = np.maximum(allowed[n], floors[n] + SPREADS * spread)
        if not first():
            return None
    return first()


def _floor(want: Any) -> float:
    """What rounding may add, whatever the spread."""
    count = FLOOR_EPS if want.dtype.itemsize > 2 else HALF_FLOOR_EPS
    return count * _eps(want.dtype) * max(float(np.abs(_wide(want)).max(initial=0)), 1)
