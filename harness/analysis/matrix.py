"""A backend's support matrix, from its latest runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from harness.analysis.support import Finding, Subject, broken_files, decisive, findings_of
from harness.results.changes import stack_changes
from harness.results.run import Run
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import file_of, own_or_enclosing


@dataclass(frozen=True)
class Entry:
    now: Finding
    before: Finding | None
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
    now: dict[Subject, dict[str, Finding]] = {}
    before: dict[Subject, dict[str, Finding]] = {}
    runs: list[str] = []
    broken: dict[str, Finding] = {}
    collected: set[str] = set()
    for run in newest_first:
        is_current = not stack_changes(run.stack, stack)
        for subject, findings in findings_of(run).items():
            own = now.setdefault(subject, {})
            for case, finding in findings.items():
                if case in collected:  # the file has been imported since
                    continue
                if case not in own and (newer := own_or_enclosing(case, broken)):
                    own[case] = newer
                if case in own or not is_current:
                    before.setdefault(subject, {}).setdefault(case, finding)
                elif run.id not in runs[-1:]:
                    runs.append(run.id)
                own.setdefault(case, finding if is_current else _untested(finding))
        if is_current:
            broken = {f: x for f, x in broken_files(run).items() if f not in collected} | broken
            collected.update(file_of(case.id) for case in run.cases if "::" in case.id)
    entries = {
        subject: _entry(found, before.get(subject, {})) for subject, found in now.items() if found
    }
    return Matrix(stack, runs, entries)


def _untested(finding: Finding) -> Finding:
    return replace(finding, support="untested", missing="")


def _entry(now: dict[str, Finding], before: dict[str, Finding]) -> Entry:
    """A test that has run only once counts as unchanged."""
    earlier: Sequence[Finding] = list((now | before).values()) if before else []
    return Entry(decisive(now.values()), decisive(earlier) if earlier else None)
