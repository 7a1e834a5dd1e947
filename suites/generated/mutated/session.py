"""Runs mutants and judges their values, in the process where a crash costs nothing else."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import ml_dtypes
import numpy as np
from jax._src.config import enable_x64
from jax._src.core import ShapedArray
from jax._src.interpreters import pxla

from harness.programs import deviceless, replaying

from ..enumerated import quick
from . import graph
from .graph import CONSTANT, Block, Step, Value

DATA_SETS = 3
NUDGE_EPS = 4
CONTROL_FLOW_NUDGE_EPS = 128
"""A loop or a branch is one step, so its operands' nudge stands for all rounding inside it."""
NUDGED_RUNS = 24
SPREADS = 8
FLOOR_EPS, HALF_FLOOR_EPS = 128, 4
_OPCODE = re.compile(r" ([a-z][\w-]*)\(|kind=(\w+)|custom_call_target=\"(\w+)")
_PROGRAM = re.compile(r'op_name="p(\d+)')
_CONTROL_FLOW = ("stablehlo.while", "stablehlo.case", "stablehlo.if")
_DIVISIONS = ("stablehlo.divide", "stablehlo.remainder")
_REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window", "stablehlo.select_and_scatter")


Stages = list[tuple[list[tuple[int, Block]], Any]]
"""Steps that can run side by side, each with its program's number; and their executable."""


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
    refused: Step | None = None


@dataclass(frozen=True)
class Screened:
    status: Literal["right", "suspect", "not compared"]
    opcodes: set[str]
    """What the compiler's passes have left of it."""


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


_made_up = functools.lru_cache(maxsize=256)(made_up)


def _inputs(program: Block, data_set: int) -> list[Any]:
    return [_made_up(*recipe, data_set) for recipe in recipes(program)]


def _devices() -> tuple[Any, Any]:
    """The one under test, and the CPU, whose results it is held to."""
    return jax.devices()[0], jax.devices("cpu")[-1]


def compiled(text: str, device: Any, optimized: bool = False) -> Any:
    options = {} if optimized else quick.options()
    program = {"text": text, "devices": 1, "propagation": [], "options": options}
    executable = replaying.compile_program(program, [device])
    if compiler := deviceless.inherited_compiler():
        compiler.compile({**program, "options": {}})
        compiler.programs.clear()
    return executable


_cached = functools.lru_cache(maxsize=500)(compiled)


def _run(executable: Any, arrays: list[Any]) -> list[Any]:
    (device,) = executable.local_devices()
    sharding = jax.sharding.SingleDeviceSharding(device)
    # `jax.device_put` would take a third of the search's time.
    inputs = [
        pxla.batched_device_put(ShapedArray(a.shape, a.dtype), sharding, [a], [device], True)
        for a in map(np.asarray, arrays)
    ]
    return [np.asarray(parts[0]) for parts in replaying.execute(executable, inputs)]


def alone(program: Block, step: Step) -> Block:
    """Constants are arguments, but for scalars that a region may need as they are."""
    needed = graph.needs(step) if step.regions else []
    kept = [s for s in program.steps if s.name == CONSTANT and s.results[0] in needed]
    return graph.program_of((*(s for s in kept if not s.results[0].shape), step))


@functools.cache
def _eps(dtype: Any) -> float:
    if dtype.kind in "biu":
        return 0.0
    return float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]


def _wide(array: Any) -> Any:
    return array.astype(complex if array.dtype.kind == "c" else float)


def _stages(programs: Sequence[Block]) -> Stages:
    """A step is in the first stage that comes after those of its operands."""
    stages: dict[int, list[tuple[int, Block]]] = {}
    for n, program in enumerate(programs):
        ready: dict[Value, int] = {}
        for step in graph.operations(program):
            stage = max((ready.get(value, 0) for value in graph.needs(step)), default=0)
            ready |= dict.fromkeys(step.results, stage + 1)
            stages.setdefault(stage, []).append((n, alone(program, step)))
    return [
        (steps, _cached(graph.text_of(*(step for _, step in steps)), _devices()[1]))
        for _, steps in sorted(stages.items())
    ]


def _stepwise(
    programs: Sequence[Block], stages: Stages, data_set: int, nudge: int = 0
) -> list[list[Any] | None]:
    """Each one's results. None if a step gives what is not finite, which compilers treat freely."""
    random = np.random.RandomState(nudge)
    has_body = any(step.name in _CONTROL_FLOW for program in programs for step in program.steps)
    size = CONTROL_FLOW_NUDGE_EPS if has_body else NUDGE_EPS

    def nudged(array: Any) -> Any:
        if not (nudge and _eps(array.dtype)):
            return array
        shape = array.shape if nudge % 2 else ()  # in a long sum, separate nudges cancel
        parts = random.uniform(-1, 1, (2, *shape)) * size * _eps(array.dtype)
        factor = 1 + parts[0] + (1j * parts[1] if array.dtype.kind == "c" else 0)
        return np.asarray(_wide(array) * factor).astype(array.dtype)

    values, finite = list[dict[Value, Any]](), [True] * len(programs)
    for program in programs:
        given = dict(zip(program.arguments, _inputs(program, data_set), strict=True))
        given |= {s.results[0]: graph.array_of(s) for s in program.steps if s.name == CONSTANT}
        values.append({value: nudged(array) for value, array in given.items()})
    for steps, executable in stages:
        results = _run(executable, [values[n][v] for n, step in steps for v in step.arguments])
        for n, step in steps:
            finite[n] = finite[n] and not _divides_by_zero(step.steps[-1], values[n])
        made = [(n, value) for n, step in steps for value in step.results]
        for (n, value), result in zip(made, results, strict=True):
            finite[n] = finite[n] and (not _eps(result.dtype) or np.isfinite(result).all())
            values[n][value] = nudged(result)
    return [
        [values[n][value] for value in program.results] if finite[n] else None
        for n, program in enumerate(programs)
    ]


def _divides_by_zero(step: Step, values: dict[Value, Any]) -> bool:
    """For whole numbers, the result is then the compiler's choice."""
    return step.name in _DIVISIONS and not values[step.operands[1]].all()


def _is_specified(program: Block) -> bool:
    """Whether it has only one right result.

    A reduction may add its start any number of times, so that must be the one that it had. Of
    several writes to one place, any may be the last, though the CPU agrees with itself.
    """
    steps = list(graph.walk(program))
    own = {s.results[0] for s in steps if s.name == CONSTANT and not s.mutated}
    overwrites = any(s.name == "stablehlo.scatter" and not s.regions[0].steps for s in steps)
    if overwrites and len(set(_devices())) > 1:
        return False
    return all(s.operands[-1] in own for s in steps if s.name in _REDUCTIONS)


def _refused(programs: Sequence[Block]) -> list[Block]:
    """Those that do not compile, found by halving."""
    try:
        compiled(graph.text_of(*programs), _devices()[0])
        return []
    except Exception:
        half = len(programs) // 2
        return _refused(programs[:half]) + _refused(programs[half:]) if half else list(programs)


def screen(programs: Sequence[Block], optimized: bool) -> list[Screened] | None:
    """Compile them as one module, and compare each with its steps, allowing for little rounding.

    One that does not compile is a suspect. None if anything else raises.
    """
    try:
        executable = compiled(graph.text_of(*programs), _devices()[0], optimized)
    except Exception:
        refused = _refused(programs)
        rest = [program for program in programs if program not in refused]
        screened = (screen(rest, optimized) if rest else []) if refused else None
        if screened is None:
            return None
        return [Screened("suspect", set()) if p in refused else screened.pop(0) for p in programs]
    try:
        with enable_x64(True), np.errstate(all="ignore"):
            stages, outcomes = _stages(programs), [set[bool]() for _ in programs]
            for data_set in range(DATA_SETS):
                got = iter(_run(executable, [a for p in programs for a in _inputs(p, data_set)]))
                wanted = _stepwise(programs, stages, data_set)
                for program, want, outcome in zip(programs, wanted, outcomes, strict=True):
                    own = [next(got) for _ in program.results]
                    if want is not None and _is_specified(program):
                        same = all(map(np.array_equal, own, want))
                        outcome.add(same or not mismatch(own, want, ()))
    except Exception:
        return None
    opcodes = [set[str]() for _ in programs]
    for line in executable.hlo_modules()[0].to_string().splitlines():
        if found := _PROGRAM.search(line):
            opcodes[int(found[1])].update(map("".join, _OPCODE.findall(line)))
    return [
        Screened("not compared" if not right else "right" if all(right) else "suspect", left)
        for right, left in zip(outcomes, opcodes, strict=True)
    ]


def run_stepwise(program: Block) -> None:
    """To tell whether the program itself ever ends."""
    with enable_x64(True):
        for data_set in range(DATA_SETS):
            _stepwise([program], _stages([program]), data_set)


def examine(program: Block) -> Verdict:
    """Compile it as a user would, and compare it with its steps run one at a time on the CPU."""
    with enable_x64(True), np.errstate(all="ignore"):
        for step in graph.operations(program):
            try:
                for device in _devices():
                    _cached(graph.text_of(alone(program, step)), device)
            except Exception as error:
                return Verdict("refused", str(error), refused=step)
        executable = compiled(graph.text_of(program), _devices()[0], optimized=True)
        stages, verdict = _stages([program]), Verdict("not compared")
        for data_set in range(DATA_SETS):
            got = _run(executable, _inputs(program, data_set))
            (want,) = _stepwise([program], stages, data_set) if _is_specified(program) else [None]
            if want is None:
                continue
            nudged = (_stepwise([program], stages, data_set, n + 1)[0] for n in range(NUDGED_RUNS))
            if found := mismatch(got, want, nudged):
                text = (
                    f"At {found.at}, result {found.result} is {got[found.result][found.at]}. "
                    f"Its operations, run one at a time on the CPU, give {found.want}."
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

    if first():
        for moved in nudged:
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
