"""How one run differs from another. Upgrades, pull requests, `compare` and `explain` all use it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from harness.results.run import FAILING, FAILING_OR_FLAKY, Run
from harness.shared.ids import own_or_enclosing

ABSENT = "absent"
"""The outcome of a test that a run does not have."""
UNTRIED = frozenset({ABSENT, "not-run", "skipped"})
BROKEN = FAILING | {"known-failure", "existing"}


@dataclass(frozen=True)
class Diff:
    old: Mapping[str, str]
    new: Mapping[str, str]
    """The outcome of each case, by its id."""
    newly_slow: list[str] = field(default_factory=list)
    """The benchmarks that regressed in the new run, and not in the old."""

    def was(self, case_id: str) -> str:
        """A test's old outcome. One whose file could not be collected has that file's."""
        return own_or_enclosing(case_id, self.old) or ABSENT

    def now(self, case_id: str) -> str:
        return own_or_enclosing(case_id, self.new) or ABSENT

    def changed(self, was: Container[str], now: Container[str]) -> list[str]:
        """The new run's cases that went from one of the outcomes `was` to one of `now`."""
        return [n for n, outcome in self.new.items() if outcome in now and self.was(n) in was]

    @property
    def new_faults(self) -> list[str]:
        """The tests that fail or flake, and the benchmarks that regress, only in the new run."""
        faulty = (name for name, outcome in self.new.items() if outcome in FAILING_OR_FLAKY)
        failing = {name for name in faulty if self.old.get(name) not in FAILING_OR_FLAKY}
        return sorted(failing.union(self.newly_slow))


def diff(old: Run | None, new: Run) -> Diff:
    """With no `old` run, everything is new."""
    was_slow = {b.id for b in old.benchmarks if b.verdict == "regression"} if old else set()
    slow = [b.id for b in new.benchmarks if b.verdict == "regression" and b.id not in was_slow]
    before = _outcomes(old) if old else {}
    # A test that was waiting for its turn stands as it did at its last.
    before |= {c.id: "passed" for c in (old.cases if old else ()) if c.waiting and c.waiting.passed}
    return Diff(before, _outcomes(new), slow)


def _outcomes(run: Run) -> dict[str, str]:
    """A suite's exit is a case only if it fails, so a clean one is added as a pass."""
    cases = {case.id: case.outcome for case in run.cases}
    return {**cases, **dict.fromkeys(run.clean_exits(), "passed")}
