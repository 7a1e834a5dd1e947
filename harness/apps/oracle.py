"""The old stack's outputs and their spreads: measured as they are needed, or read from a record."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.apps.observation import Observation, renamings
from harness.programs.tensors import dtype_named, unpack
from harness.programs.watching import Watch
from harness.runner.replays import CaseRunner
from harness.shared.outputs import ExpectedOutput, ExpectedResults, Spread
from harness.shared.programs import Program, Replayed, Tensor
from harness.shared.tolerance import (
    MAX_PROGRAM_SPREAD,
    SENSITIVE,
    JudgedResults,
    judge_results,
    spread_between,
    widest,
)
from harness.shared.values import Values, of_array
from harness.util.files import write_text
from harness.util.validation import read_stored

FORMAT = 1
NUDGES = 3
VARIATIONS = (1, 0, 2, 3)
"""The seed of each further run of the old stack, in order. With 0 it is not nudged."""
MAX_LISTED = 50
MAX_LISTED_VALUES = 16

_MEASURED = "measured.json"


@dataclass(frozen=True)
class Answer:
    """What the old stack makes of one saved call."""

    outputs: list[Tensor] | None
    """None if it cannot be replayed."""
    spreads: list[Spread] = field(default_factory=list)
    nudges: int = 0
    error: str = ""

    def judge(self, given: list[Tensor], count: int | None = None) -> JudgedResults:
        """Hold another stack's results to these: the first `count`, or all."""
        old, new = (list(map(values_of, side[:count])) for side in (self.outputs or [], given))
        return judge_results(old, new, self.spreads)

    @property
    def is_steady(self) -> bool:
        """Whether enough of its results stay put, when nudged, for another stack to be judged."""
        moved = [spread.largest > MAX_PROGRAM_SPREAD for spread in self.spreads]
        return self.outputs is not None and 2 * sum(moved) <= len(moved) == len(self.outputs)


@dataclass
class Measured:
    format: int = FORMAT
    variations: list[int] = field(default_factory=list)
    """Those that have been tried."""
    nudged: bool = False
    """One of them was nudged, and ran to its end."""
    spreads: dict[str, Spread] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    varying: list[str] = field(default_factory=list)
    """The executables whose constants are others in each run, such as unseeded draws."""


@dataclass
class Oracle:
    name: str
    """Such as `stack 'old'`."""
    outputs: dict[str, Values]
    single_precision: bool
    random: dict[str, str]
    measured: Measured
    observation: Observation | None = None
    runner: CaseRunner | None = None
    """The old stack, if it can still run."""
    is_stored: bool = False
    """Its folder is in the store, where nothing may change."""
    unlisted: int = 0
    """How many more outputs a baseline has in a store that is not here."""

    @property
    def has_sensitive_outputs(self) -> bool:
        return any(spread.largest > SENSITIVE for spread in self.measured.spreads.values())

    @property
    def files_imported(self) -> set[str]:
        processes = self.observation.processes if self.observation else []
        return {file for process in processes for file in process.modules.values()}

    def spread_of(self, name: str) -> Spread | None:
        """None if no run has shown it. That an output repeats does not show how sensitive it is."""
        spread = self.measured.spreads.get(name)
        return spread if spread and (self.measured.nudged or not spread.repeatable) else None

    def vary(self, *, nudged: bool = True) -> bool:
        """Run the old stack once more, and widen the spreads. False if there is no run left."""
        left = [s for s in VARIATIONS if s not in self.measured.variations and (nudged or not s)]
        if not (self.runner and self.observation and left):
            return False
        seed, other = left[0], Observation(self.observation.folder.with_name("varied"))
        shutil.rmtree(other.folder, ignore_errors=True)
        watch = Watch(str(other.folder), "" if seed else "all", seed, skew_clocks=True)
        # A program that checks its own last digits may fail when nudged, which shows no spread.
        if not self.runner.observe(watch) and other.is_complete:
            self._widen(other, nudged=bool(seed))
            self.measured.nudged |= bool(seed)
            if not seed:
                self.measured.varying = self.observation.executables_not_in(other)
        shutil.rmtree(other.folder, ignore_errors=True)
        self.measured.variations.append(seed)
        self._save()
        return True

    def _widen(self, other: Observation, *, nudged: bool) -> None:
        assert self.observation
        renamed, spreads = renamings(self.outputs, other.outputs), self.measured.spreads
        # On a GPU, the programs themselves may round differently in each run.
        rounding = SENSITIVE if nudged or not self.observation.computed_the_same(other) else 0
        for name, values in self.outputs.items():
            found = spread_between(values, other.outputs.get(renamed.get(name, name)))
            found = replace(
                found, repeatable=nudged or found.largest <= rounding, renamed=name in renamed
            )
            spreads[name] = widest(spreads.get(name, Spread()), found)

    def answers(self, programs: Sequence[Program], nudges: int) -> list[Answer | None]:
        """For each saved call with its `edits`, the outputs and their spreads over so many nudges.

        None for one that was never measured, and no longer can be.
        """
        answers = self.measured.answers
        wanted = {_key(program): program for program in programs}
        seeds = {
            key: range(answers[key].nudges + 1 if key in answers else 0, nudges + 1)
            for key in wanted
        }
        steps = [(key, seed) for key in wanted for seed in seeds[key]]
        if self.runner and steps:
            edited = [replace(wanted[k], edits=replace(wanted[k].edits, nudge=s)) for k, s in steps]
            for (key, seed), found in zip(steps, self.runner.replay(edited), strict=True):
                answers[key] = (
                    _with_nudge(answers[key], found)
                    if seed
                    else Answer(found.outputs, error=found.error)
                )
            self._save()
        return [answers.get(_key(program)) for program in programs]

    def _save(self) -> None:
        assert self.observation
        if not self.is_stored:
            write_text(self.observation.folder / _MEASURED, json.dumps(self.measured, default=vars))

    def summary(self, tree: str) -> ExpectedResults:
        """What a baseline holds of it. `tree` is the digest of its folder in the store."""
        listed = [
            _expected(name, values, self.spread_of(name))
            for name, values in list(self.outputs.items())[:MAX_LISTED]
        ]
        return ExpectedResults(listed, len(self.outputs), tree, self.single_precision, self.random)


def oracle_in(
    folder: Path, name: str, runner: CaseRunner | None = None, *, outputs: bool = True
) -> Oracle:
    """Read an oracle from a watched run's folder. Without `outputs`, only its programs are read.

    Raises InputError if its record is damaged.
    """
    seen, file = Observation(folder), folder / _MEASURED
    fix = "Start a new run, or record the baseline again."
    measured = read_stored(Measured, file, FORMAT, fix) if file.is_file() else Measured()
    return Oracle(
        name,
        seen.outputs if outputs else {},
        seen.single_precision,
        seen.random,
        measured,
        seen,
        runner,
    )


def oracle_from(expected: ExpectedResults, name: str) -> Oracle:
    """Make an oracle from what a baseline's file holds, without the store."""
    outputs = {output.name: _values(output) for output in expected.outputs}
    spreads = {output.name: output.spread for output in expected.outputs if output.spread}
    return Oracle(
        name,
        outputs,
        expected.single_precision,
        expected.random,
        Measured(nudged=True, spreads=spreads),
        unlisted=expected.count - len(outputs),
    )


def values_of(tensor: Tensor) -> Values:
    return of_array(unpack(vars(tensor)))


def _key(program: Program) -> str:
    return f"{program.executable} {program.call} {program.edits.trips}"


def _with_nudge(answer: Answer, nudged: Replayed) -> Answer:
    spreads = answer.spreads
    if answer.outputs and nudged.outputs:
        pairs = zip(answer.outputs, nudged.outputs, strict=True)
        found = [replace(spread_between(*map(values_of, pair)), along=[]) for pair in pairs]
        spreads = list(map(widest, spreads, found)) if spreads else found
    return replace(answer, spreads=spreads, nudges=answer.nudges + 1)


def _expected(name: str, values: Values, spread: Spread | None) -> ExpectedOutput:
    array = values.array
    listed = array.ravel().tolist() if array is not None and array.size <= MAX_LISTED_VALUES else []
    return ExpectedOutput(
        name,
        values.digest,
        list(values.shape),
        values.dtype,
        " ".join(str(int(value) if isinstance(value, bool) else value) for value in listed),
        float(np.max(values.last_digit, initial=0)),
        spread and replace(spread, along=[], by_size=spread.by_size if listed else {}),
    )


def _values(output: ExpectedOutput) -> Values:
    array = None
    if output.values:
        dtype = dtype_named(output.dtype)
        number = int if dtype.kind in "biu" else complex if dtype.kind == "c" else float
        array = np.array(list(map(number, output.values.split())), dtype).reshape(output.shape)
    return Values(output.digest, tuple(output.shape), output.dtype, array, output.last_digit)
