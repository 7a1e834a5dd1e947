"""What large mutants cost to compile, and how much memory they need. None is ever run.

Each is held to its own steps, compiled apart. In an upgrade it is also held to the old stack, in
the three turns that costs/stacks.py describes.
"""

import contextlib
import itertools
import json
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import jax

from harness.programs import modules

from ..choices import Choices
from ..costs.measuring import COMPILE, MAX_SECONDS, MEMORY, Costs, shown
from ..device import OUT_OF_TIME, Device
from ..findings import MAX_OUTPUT, Finding, script_fails
from ..parts import Part
from ..store import write
from ..trial import Trial, mishap
from . import findings, graph, mutants, script, seeds, session
from .graph import Block, Value
from .pieces import Corpus

FORMAT = 1
# A cost is too high if it is so many times its reference, and also higher by so much.
RATIO = 3
NEGLIGIBLE = {COMPILE: 2.0, MEMORY: 64.0 * 2**20}
MAX_RISES = 3
"""In an upgrade. One change to the compiler makes many mutants dearer."""
DRAWS = 10
"""Every other mutant is the one, of so many, whose memory rests most on fusion."""
PATIENCE = 200

_MEASURES = {COMPILE: "time.process_time() - start", MEMORY: "program_bytes(executable)"}


@dataclass(frozen=True)
class Measured:
    outline: str
    steps: int
    artifact: str
    costs: Costs


def exceeded(costs: Costs, reference: Costs) -> str | None:
    """The cost that is too high, if one is."""
    limits = {cost: max(RATIO * n, n + NEGLIGIBLE[cost]) for cost, n in reference.items()}
    return next((cost for cost, n in costs.items() if n > limits.get(cost, math.inf)), None)


def measure(device: Device, text: str) -> Costs | Trial:
    reply = device.call(_measure_here, text, processor_seconds=MAX_SECONDS)
    if reply.text == OUT_OF_TIME:
        return {COMPILE: MAX_SECONDS}
    return reply.value if reply.status == "done" else mishap(reply)


def _measure_here(text: str) -> Costs:
    """Empty if it is refused. The search for wrong values reports errors."""
    costs, device, start = Costs(), jax.devices()[0], time.process_time()
    with contextlib.suppress(Exception):  # a plugin need not know the memory either
        executable = session.compiled(text, device, optimized=True)
        costs[COMPILE] = time.process_time() - start
        if size := modules.program_bytes(executable):  # jax 0.4.26 says 0 on the CPU
            costs[MEMORY] = float(size)
    return costs


def search(device: Device, corpus: Corpus, origin: str, part: Part) -> dict[str, Measured]:
    """Returns, by name, the mutants that cost enough for another stack to be much cheaper."""
    choose, tally, dear = Choices(findings.number_of(f"{origin} large")), part.tally, {}
    for tries in itertools.count():
        if not part.has_time() and (tally.judged or tries >= PATIENCE):
            break
        drawn = (mutants.large(corpus, choose) for _ in range(DRAWS if tries % 2 else 1))
        if not (valid := [each for each in drawn if each]):
            continue
        program = max(valid, key=_gain_from_fusion)
        costs = measure(device, graph.text_of(program))
        if not costs:
            tally.not_judged["refused"] += 1
            continue
        tally.programs += 1
        tally.judged += not isinstance(costs, Trial)
        if isinstance(costs, Trial) or exceeded(costs, _least(program)):
            name = findings.name_for(program)
            if not isinstance(costs, Trial):
                dear[name] = _described(program, costs)
            if finding := _investigate(device, program, costs):
                part.found(name, finding, most_alike=1)
    return dear


def _least(program: Block) -> Costs:
    """No compiler can do with less memory than its arguments and results take."""
    return {COMPILE: 0.0, MEMORY: sum(map(_bytes, (*program.arguments, *program.results)))}


def _gain_from_fusion(program: Block) -> float:
    """The size of its largest value, over that of its arguments and results."""
    largest = max(_bytes(value) for step in program.steps for value in step.results)
    return largest / max(_least(program)[MEMORY], 1)


def _bytes(value: Value) -> int:
    return int(value.size * graph.DTYPES[value.dtype].itemsize)


def _described(program: Block, costs: Costs) -> Measured:
    outline, steps = f"mutated, large: {findings.names_in(program)}", graph.operations(program)
    return Measured(outline, len(steps), script.artifact_of(program), costs)


def _flaw(device: Device, program: Block, costs: Costs | Trial) -> tuple[str, Costs]:
    """How it crashes, or the cost that is too high; and what its steps cost apart."""
    if isinstance(costs, Trial):
        return costs.symptom, {}
    steps = [session.alone(program, step) for step in graph.operations(program)]
    least = {COMPILE: 0.0, MEMORY: sum(_least(step)[MEMORY] for step in steps)}
    if not exceeded(costs, least):
        return "", {}
    apart = measure(device, graph.text_of(*steps))
    return ("", {}) if isinstance(apart, Trial) else (exceeded(costs, apart) or "", apart)


def _investigate(device: Device, program: Block, costs: Costs | Trial) -> Finding | None:
    flaw, apart = _flaw(device, program, costs)
    if not flaw:
        return None
    for step in reversed(graph.operations(program)):
        rest = graph.program_of(tuple(s for s in program.steps if s is not step))
        if graph.operations(rest) and (less := measure(device, graph.text_of(rest))):
            again, reference = _flaw(device, rest, less)
            if again == flaw:
                program, costs, apart = rest, less, reference
    if not isinstance(costs, Trial):
        return _too_dear(device, _described(program, costs), flaw, apart[flaw], "its steps apart")
    about = _described(program, {})
    text = script.script_around(about.artifact, about.outline, [], [script.COMPILING])
    output = costs.output[-MAX_OUTPUT:]
    finding = Finding(f"{flaw} in a large program", costs.detail, text, output, about.outline)
    return finding if script_fails(device, text) else None


def _too_dear(
    device: Device, mutant: Measured, cost: str, reference: float, other: str
) -> Finding | None:
    """None if a fresh process does not confirm it. The script's limit lies between the two."""
    amount = mutant.costs[cost]
    lines = [
        "start = time.process_time()",
        f"executable = {script.COMPILING}",
        f"cost = {_MEASURES[cost]}",
        f"assert cost < {(amount + reference) / 2:.4g}, f'its {cost} is {{cost:.4g}}'",
    ]
    text = script.script_around(mutant.artifact, mutant.outline, [modules.program_bytes], lines)
    detail = f"Its {cost} is {shown(cost, amount)}, against {shown(cost, reference)} for {other}."
    finding = Finding(f"far more {cost} than {other}", detail, text, outline=mutant.outline)
    return finding if script_fails(device, text) else None


def measure_on_old(device: Device, new: Mapping[str, Measured]) -> dict[str, Measured]:
    """The second turn. It leaves out what this stack cannot read or compile."""
    old = {}
    for name, mutant in new.items():
        for text in seeds.readable([mutant.artifact]):
            if not isinstance(costs := measure(device, text), Trial):
                old[name] = Measured(mutant.outline, mutant.steps, "", costs)
    return old


def risen(
    device: Device, new: Mapping[str, Measured], old: Mapping[str, Measured]
) -> Iterator[tuple[str, Finding]]:
    """The third turn: the shortest mutants that the old stack compiles far more cheaply."""
    outlines: set[str] = set()
    for name in sorted(new.keys() & old.keys(), key=lambda name: (new[name].steps, name)):
        mutant, before = new[name], old[name].costs
        cost = exceeded(mutant.costs, before)
        if not cost or mutant.outline in outlines or len(outlines) == MAX_RISES:
            continue
        if finding := _too_dear(device, mutant, cost, before[cost], "the old stack"):
            outlines.add(mutant.outline)
            yield name, finding


def save(folder: Path, part: int, measured: Mapping[str, Measured]) -> None:
    stored = {"format": FORMAT, "mutants": {name: asdict(m) for name, m in measured.items()}}
    write(folder / f"large-{part}.json", json.dumps(stored))


def load(folder: Path, part: int) -> dict[str, Measured] | None:
    """None if that part left no file."""
    file = folder / f"large-{part}.json"
    if not file.exists():
        return None
    stored = json.loads(file.read_text(encoding="utf-8"))["mutants"]
    return {name: Measured(**fields) for name, fields in stored.items()}
