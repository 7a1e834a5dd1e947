"""Which operations, dtypes and features a backend supports, by the outcomes of its tests."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal, get_args

from harness.analysis.errors import missing_call
from harness.results.changes import stack_changes
from harness.results.run import Case, Run
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import exit_id, file_of, function_of, own_or_enclosing
from harness.shared.signature import MAX_MESSAGE

Support = Literal["crashes", "wrong", "unimplemented", "right", "untested"]
"""Where several tests speak for one entry, the first of these decides."""


@dataclass(frozen=True)
class Subject:
    kind: Literal["operation", "feature"]
    name: str
    dtype: str = ""


@dataclass(frozen=True)
class Rating:
    support: Support
    case: str
    """The test that decides it."""
    missing: str = ""
    """The call that the backend lacks, if it is unimplemented."""


def ratings_of(run: Run) -> dict[Subject, dict[str, Rating]]:
    """For each subject, what each of its tests found. Other people's suites name no feature."""
    outside = {suite.name for suite in run.suites if suite.source}
    found: dict[Subject, dict[str, Rating]] = {}
    for case in run.cases:
        if case.operation or not (case.suite in outside or case.id == exit_id(case.suite)):
            for subject, rating in _ratings(case):
                found.setdefault(subject, {})[case.id] = rating
    return found


def broken_files(run: Run) -> dict[str, Rating]:
    """What stands for each test of a file or folder that could not be collected."""
    wholes = (case for case in run.cases if case.outcome not in ("passed", "flaky", "not-run"))
    return {case.id: _rating(case, case.message) for case in wholes if "::" not in case.id}


def decisive(ratings: Iterable[Rating]) -> Rating:
    return min(ratings, key=lambda rating: get_args(Support).index(rating.support))


def _ratings(case: Case) -> Iterator[tuple[Subject, Rating]]:
    whole = _rating(case, case.message)
    if not case.operation:
        area = PurePosixPath(file_of(case.id)).stem.removeprefix("test_")
        test = function_of(case.id).partition("::")[2].removeprefix("test_")
        name = "/".join(filter(None, [case.suite, area, test]))
        yield Subject("feature", name), whole
        return
    # A test of several dtypes names those that fail, a line each: `add in float16: ...`.
    named = dict(re.findall(r"^(?:\w+: )?\S+ in (\w+): (.*)", case.message, re.M))
    named = {dtype: error for dtype, error in named.items() if dtype in case.dtypes}
    rest = Rating("right" if len(case.message) < MAX_MESSAGE else "untested", case.id)
    for dtype in case.dtypes or [""]:
        rating = _rating(case, named[dtype]) if dtype in named else rest if named else whole
        yield Subject("operation", case.operation, dtype), rating


def _rating(case: Case, message: str) -> Rating:
    if case.way_of_failing in ("skipped", "not-run"):
        return Rating("untested", case.id)
    if case.outcome in ("passed", "flaky"):
        return Rating("right", case.id)
    if case.way_of_failing in ("crashed", "timeout"):
        return Rating("crashes", case.id)
    missing = missing_call(message)
    return Rating("unimplemented" if missing else "wrong", case.id, missing)


@dataclass(frozen=True)
class Entry:
    now: Rating
    before: Rating | None
    """What the same tests found when they last ran before that."""

    @property
    def has_changed(self) -> bool:
        return self.before is not None and self.before.support != self.now.support


@dataclass(frozen=True)
class Matrix:
    stack: Fingerprint
    runs: list[str]
    """The ids of the runs of the present stack that were used, newest first."""
    entries: dict[Subject, Entry]


def matrix_of(stack: Fingerprint, newest_first: Iterable[Run]) -> Matrix:
    """Build the matrix from runs of this stack. What only other stacks ran is `untested`."""
    now: dict[Subject, dict[str, Rating]] = {}
    before: dict[Subject, dict[str, Rating]] = {}
    runs: list[str] = []
    broken: dict[str, Rating] = {}
    collected: set[str] = set()
    for run in newest_first:
        is_current = not stack_changes(run.stack, stack)
        for subject, ratings in ratings_of(run).items():
            own = now.setdefault(subject, {})
            for case, rating in ratings.items():
                if case in collected:  # the file has been imported since
                    continue
                if case not in own and (newer := own_or_enclosing(case, broken)):
                    own[case] = newer
                if case in own or not is_current:
                    before.setdefault(subject, {}).setdefault(case, rating)
                elif run.id not in runs[-1:]:
                    runs.append(run.id)
                own.setdefault(case, rating if is_current else _untested(rating))
        if is_current:
            broken = {f: x for f, x in broken_files(run).items() if f not in collected} | broken
            collected.update(file_of(case.id) for case in run.cases if "::" in case.id)
    entries = {
        subject: _entry(found, before.get(subject, {})) for subject, found in now.items() if found
    }
    return Matrix(stack, runs, entries)


def _untested(rating: Rating) -> Rating:
    return replace(rating, support="untested", missing="")


def _entry(now: dict[str, Rating], before: dict[str, Rating]) -> Entry:
    """A test that has run only once counts as unchanged."""
    earlier: Sequence[Rating] = list((now | before).values()) if before else []
    return Entry(decisive(now.values()), decisive(earlier) if earlier else None)
