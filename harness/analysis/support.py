"""Which operations, dtypes and features a backend supports, by the outcomes of its tests."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, get_args

from harness.analysis.missing import missing_call
from harness.results.run import Case, Run
from harness.shared.ids import exit_id, file_of, function_of
from harness.shared.signature import MAX_MESSAGE

Support = Literal["crashes", "wrong", "unimplemented", "right", "untested"]
"""Where several tests speak for one entry, the first of these decides."""


@dataclass(frozen=True)
class Subject:
    kind: Literal["operation", "feature"]
    name: str
    dtype: str = ""


@dataclass(frozen=True)
class Finding:
    support: Support
    case: str
    """The test that decides it."""
    missing: str = ""
    """The call that the backend lacks, if it is unimplemented."""


def findings_of(run: Run) -> dict[Subject, dict[str, Finding]]:
    """For each subject, what each of its tests found. Other people's suites name no feature."""
    outside = {suite.name for suite in run.suites if suite.source}
    found: dict[Subject, dict[str, Finding]] = {}
    for case in run.cases:
        if case.operation or not (case.suite in outside or case.id == exit_id(case.suite)):
            for subject, finding in _findings(case):
                found.setdefault(subject, {})[case.id] = finding
    return found


def broken_files(run: Run) -> dict[str, Finding]:
    """What stands for each test of a file or folder that could not be collected."""
    wholes = (case for case in run.cases if case.outcome not in ("passed", "flaky", "not-run"))
    return {case.id: _finding(case, case.message) for case in wholes if "::" not in case.id}


def decisive(findings: Iterable[Finding]) -> Finding:
    return min(findings, key=lambda finding: get_args(Support).index(finding.support))


def _findings(case: Case) -> Iterator[tuple[Subject, Finding]]:
    whole = _finding(case, case.message)
    if not case.operation:
        area = PurePosixPath(file_of(case.id)).stem.removeprefix("test_")
        test = function_of(case.id).partition("::")[2].removeprefix("test_")
        name = "/".join(filter(None, [case.suite, area, test]))
        yield Subject("feature", name), whole
        return
    # A test of several dtypes names those that fail, a line each: `add in float16: ...`.
    named = dict(re.findall(r"^(?:\w+: )?\S+ in (\w+): (.*)", case.message, re.M))
    named = {dtype: error for dtype, error in named.items() if dtype in case.dtypes}
    rest = Finding("right" if len(case.message) < MAX_MESSAGE else "untested", case.id)
    for dtype in case.dtypes or [""]:
        finding = _finding(case, named[dtype]) if dtype in named else rest if named else whole
        yield Subject("operation", case.operation, dtype), finding


def _finding(case: Case, message: str) -> Finding:
    if case.way_of_failing in ("skipped", "not-run"):
        return Finding("untested", case.id)
    if case.outcome in ("passed", "flaky"):
        return Finding("right", case.id)
    if case.way_of_failing in ("crashed", "timeout"):
        return Finding("crashes", case.id)
    missing = missing_call(message)
    return Finding("unimplemented" if missing else "wrong", case.id, missing)
