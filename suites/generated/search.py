"""Tries one seed after another for a set time."""

import hashlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from .device import Device
from .findings import SHRINK_SECONDS, Finding, fails_afresh, investigate, unrepeated, unshrunk
from .generator.programs import generate, is_sharded
from .program import Program, walk
from .store import Notes, name_of
from .trial import Trial, attempt

VARIABLE = "HARNESS_SEARCH_SECONDS"
DEFAULT_SECONDS = 600
MAX_SECONDS = 7 * 24 * 3600
# The time is cut into cases, so that it can be resumed and spread over devices.
PART_SECONDS = 60
SHARDED_SHARE = 0.1
# A search goes on past its time until it has judged a program, or has tried this many.
PATIENCE = 50
# The most seeds of one kind that a part reports, where another stack is to try them.
MAX_OF_A_KIND = 10


@dataclass
class Tally:
    seconds: float = 0.0
    shrinking_seconds: float = 0.0
    programs: int = 0
    judged: int = 0
    """The programs whose values were wrong, or right within a useful bound."""
    failed: dict[str, list[int]] = field(default_factory=dict)
    """Seeds, by kind."""
    failed_without_jit: list[int] = field(default_factory=list)
    found_after: dict[str, float] = field(default_factory=dict)
    """Seconds until the first of each kind."""
    pairs: Counter[str] = field(default_factory=Counter)
    """How many programs had each producer and consumer."""


def parts(setting: str | None, sharded: bool) -> dict[int, float]:
    """The number and the seconds of each part."""
    try:
        seconds = float(setting) if setting and setting.strip() else DEFAULT_SECONDS
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError(
            f"{VARIABLE} is '{setting}'. Give a number of seconds above 0, up to {MAX_SECONDS}."
        )
    seconds *= SHARDED_SHARE if sharded else 1 - SHARDED_SHARE
    count = math.ceil(seconds / PART_SECONDS)
    return dict.fromkeys(range(1, count + 1), seconds / count)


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


def search(
    device: Device,
    stream: Iterator[int],
    seconds: float,
    notes: Notes,
    report: Callable[[str], None],
    every: bool = False,
) -> Tally:
    """Each kind of finding is noted once in a run, and its seed's name given to `report`.

    With `every`, further seeds of a kind are too: a fault that an old stack shares must not hide
    a new one of the same kind.
    """
    tally, started = Tally(), time.monotonic()
    while tally.seconds < seconds or not (tally.judged or _hopeless(tally)):
        seed = next(stream)
        program, name = generate(seed), name_of(seed)
        trial = attempt(device, program)
        tally.programs += 1
        tally.judged += bool(trial.checks or trial.checked)
        tally.pairs.update(pairs_in(program))
        if trial.symptom:
            noticed, seen = time.monotonic(), notes.kinds()
            try:
                finding = _examine(device, program, trial, seen)
            except RuntimeError:  # the fault may have left the device unable to start
                notes.add(name, unshrunk(program, trial), reported=False)
                report(name)
                raise
            alike = tally.failed.setdefault(finding.kind, [])
            if finding.kind not in seen or (every and len(alike) < MAX_OF_A_KIND):
                notes.add(name, finding, reported=False)
                report(name)
            else:  # a run that was killed may have the note and lack the case
                report(seen[finding.kind])
            alike.append(seed)
            tally.failed_without_jit += [seed] * finding.without_jit
            tally.found_after.setdefault(finding.kind, time.monotonic() - started)
            tally.shrinking_seconds += time.monotonic() - noticed
        tally.seconds = time.monotonic() - started
    return tally


def _hopeless(tally: Tally) -> bool:
    return tally.programs >= PATIENCE or tally.shrinking_seconds > SHRINK_SECONDS


def _examine(device: Device, program: Program, trial: Trial, seen: Container[str]) -> Finding:
    again = fails_afresh(device, program)
    return investigate(device, program, again, seen) if again else unrepeated(program, trial)
