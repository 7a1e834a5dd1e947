"""Tries one random program after another, and holds each to NumPy."""

import hashlib
import itertools
from collections.abc import Container, Iterator

from .device import Device
from .findings import SHRINK_SECONDS, Finding, fails_afresh, investigate, unrepeated, unshrunk
from .generator.programs import generate, is_sharded
from .parts import Part, Passed, Tally
from .program import Program, walk
from .store import name_of
from .trial import Trial, attempt

# A search goes on past its time until it has judged a program, or has tried this many.
PATIENCE = 50
# The most seeds of one finding that a part reports, where another stack is to try them.
MAX_ALIKE = 10


def seeds(origin: str, part: int, sharded: bool) -> Iterator[int]:
    start = int.from_bytes(hashlib.sha256(f"{origin!a} {part}".encode()).digest()[:5], "big")
    return (seed for seed in itertools.count(start) if is_sharded(seed) == sharded)


def pairs_in(program: Program) -> set[str]:
    return {
        f"{operand.operation.family} > {node.operation.family}"
        for node in walk(program)
        for operand in node.operands
        if {operand.operation.family, node.operation.family}.isdisjoint({"data", "parameter"})
    }


def search(device: Device, stream: Iterator[int], part: Part) -> Tally:
    """Try the seeds until the part's time is up."""
    tally = part.tally
    while part.has_time() or not (tally.judged or _hopeless(tally)):
        try_seed(device, next(stream), part)
    return tally


def try_seed(device: Device, seed: int, part: Part) -> None:
    program, name, tally = generate(seed), name_of(seed), part.tally
    trial = attempt(device, program)
    tally.programs += 1
    tally.judged += bool(trial.checks or trial.checked)
    tally.pairs.update(pairs_in(program))
    if trial.symptom:
        with part.shrinking(name, unshrunk(program, trial)):
            finding = _examine(device, program, trial, part.notes.identities())
        part.found(name, finding, MAX_ALIKE)
    else:
        tally.passed.append(Passed([seed]))


def _hopeless(tally: Tally) -> bool:
    return tally.programs >= PATIENCE or tally.shrinking_seconds > SHRINK_SECONDS


def _examine(device: Device, program: Program, trial: Trial, seen: Container[str]) -> Finding:
    again = fails_afresh(device, program)
    return investigate(device, program, again, seen) if again else unrepeated(program, trial)
