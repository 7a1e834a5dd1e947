"""explain/causes.json: a run's explanations, which outlast a rewriting of its results.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.results.explanation import Explanation
from harness.results.run import FAILING, Run
from harness.util.files import write_json
from harness.util.validation import read_stored

FORMAT = 1
FOLDER = "explain"
EXPLICABLE = FAILING | {"known-failure", "existing"}


@dataclass(frozen=True)
class _CausesFile:
    format: int = FORMAT
    causes: dict[str, Explanation] = field(default_factory=dict)


def _load(folder: Path) -> dict[str, Explanation]:
    file, fix = folder / FOLDER / "causes.json", "Delete it, and run `harness explain` again."
    return read_stored(_CausesFile, file, FORMAT, fix).causes if file.exists() else {}


def save_causes(causes: Mapping[str, Explanation], folder: Path) -> None:
    """Add these to the file, by case id."""
    write_json(folder / FOLDER / "causes.json", _CausesFile(causes={**_load(folder), **causes}))


def with_saved_causes(run: Run, folder: Path) -> Run:
    """Give each failure and regression the explanation that is saved for it."""
    if not (causes := _load(folder)):
        return run
    cases = [
        replace(case, cause=causes[case.id])
        if case.id in causes and case.outcome in EXPLICABLE
        else case
        for case in run.cases
    ]
    benchmarks = [
        replace(b, cause=causes[b.id]) if b.id in causes and b.verdict == "regression" else b
        for b in run.benchmarks
    ]
    return replace(run, cases=cases, benchmarks=benchmarks)
