"""The support matrix as lines for the terminal, a page and a CSV file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import pandas as pd

from harness.analysis.matrix import Entry, Matrix, Subject, Support
from harness.report.csv_files import write_csv
from harness.report.facts import describe_stack
from harness.report.render import write_page
from harness.shared.dtypes import dtype_order
from harness.util.text import first_lines

MAX_LINES = 12
SIGNS = {"right": "✓", "wrong": "✗", "unimplemented": "∅", "crashes": "!", "untested": "·"}
_COLUMNS = ("backend", "kind", "name", "dtype", "support", "before", "missing", "case")


def label(subject: Subject) -> str:
    return f"{subject.name} in {subject.dtype}" if subject.dtype else subject.name


def tally(matrix: Matrix) -> str:
    counts = Counter[str](entry.now.support for entry in matrix.entries.values())
    return ", ".join(f"{counts[name]:,} {name}" for name in SIGNS if counts[name])


def changes(matrix: Matrix) -> list[str]:
    """The worst first. What this stack has not been tested for yet comes last."""
    changed = [(subject, entry) for subject, entry in matrix.entries.items() if entry.has_changed]
    changed.sort(key=lambda item: get_args(Support).index(item[1].now.support))
    return [f"{label(s)}: {e.before.support} -> {e.now.support}" for s, e in changed if e.before]


def missing_calls(matrix: Matrix) -> list[tuple[str, list[str]]]:
    """Each call that the backend lacks, with what needs it. The most needed comes first."""
    needs = defaultdict(list)
    for subject, entry in matrix.entries.items():
        if entry.now.missing:
            needs[entry.now.missing].append(label(subject))
    return sorted(needs.items(), key=lambda item: (-len(item[1]), item[0]))


def matrix_lines(matrices: Sequence[Matrix]) -> Iterator[str]:
    for matrix in matrices:
        yield f"{describe_stack(matrix.stack)}: {tally(matrix)}"
        lacks = [f"lacks {call}, for {len(needs):,}" for call, needs in missing_calls(matrix)]
        for lines in (changes(matrix), lacks):
            yield from (f"  {line}" for line in first_lines(lines, MAX_LINES))


def write_matrix(matrices: Sequence[Matrix], folder: Path) -> Path:
    """Write matrix.html and matrix.csv, and return the first. All backends get the same rows."""
    subjects = sorted(
        {subject for matrix in matrices for subject in matrix.entries},
        key=lambda subject: (subject.kind != "operation", subject.name, dtype_order(subject.dtype)),
    )
    rows = [
        (matrix.stack.backend, *vars(subject).values(), *_cells(matrix.entries.get(subject)))
        for matrix in matrices
        for subject in subjects
    ]
    write_csv(folder / "matrix.csv", pd.DataFrame(rows, columns=_COLUMNS))
    operations = [subject for subject in subjects if subject.kind == "operation"]
    write_page(
        folder / "matrix.html",
        "matrix.html",
        matrices=matrices,
        operations=list(dict.fromkeys(subject.name for subject in operations)),
        dtypes=sorted({subject.dtype for subject in operations}, key=dtype_order),
        features=[subject for subject in subjects if subject.kind == "feature"],
        subject=Subject,
        signs=SIGNS,
        tally=tally,
        changes=changes,
        missing_calls=missing_calls,
    )
    return folder / "matrix.html"


def _cells(entry: Entry | None) -> tuple[str, ...]:
    if entry is None:
        return "untested", "", "", ""
    before = entry.before.support if entry.before else ""
    return entry.now.support, before, entry.now.missing, entry.now.case
