"""Decides which tests run now and which wait, when a run has a limit or samples a suite."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from harness.config.plan import Suite
from harness.history.last_results import LastResult
from harness.results.run import Case, Share, Turn
from harness.runner.sampling import spread_sample
from harness.runner.state import CaseState, RunState
from harness.shared.apps import PREFIX
from harness.shared.ids import file_of, own_or_enclosing

USUAL_SECONDS = 0.5
"""A test's time, until this run has timed some."""
FILE_SECONDS = 60.0
"""That of a file that has never been collected, and the least of a part of a search."""
BUSY = 0.8
"""The share of a run's time that is expected to go to tests, and not to starting workers."""


@dataclass(frozen=True)
class _Unit:
    """Tests that take their turn together, or a file that has yet to be collected."""

    order: tuple[str, bool, str]
    names: list[str]
    seconds: float


@dataclass
class Rota:
    """What failed lately, applications and benchmarks never wait. Other tests wait until they are
    admitted, the longest-waiting first."""

    suites: Mapping[str, Suite]
    last: Mapping[str, LastResult] = field(default_factory=dict)
    limited: bool = False
    samples: Mapping[str, int] = field(default_factory=dict)
    primitives: Collection[str] = ()
    """Those that a sample favours."""
    named: Collection[str] = ()
    """The tests that the user has named, which never wait."""

    def __post_init__(self) -> None:
        self._admitted: set[str] = set()
        self._sampled: dict[str, tuple[int, set[str]]] = {}
        urgent = {name: last for name, last in self.last.items() if last.urgent}
        self._urgent_files = set(map(file_of, [*urgent, *self.named]))
        self._urgent = dict.fromkeys([*self.named, *self._with_what_they_need(urgent)], True)

    def _with_what_they_need(self, urgent: Mapping[str, LastResult]) -> Iterator[str]:
        for name, last in urgent.items():
            if (suite := self.suites.get(last.suite)) is None:
                continue
            if not (last.after_others or suite.settings.keep_order):
                yield name
            else:
                yield from [file_of(name)] if suite.settings.split else suite.scopes

    def governs(self, suite: str) -> bool:
        """Whether any of a suite's tests may wait."""
        return self.limited or suite in self.samples

    def may_wait(self, case: CaseState, state: RunState) -> bool:
        if not self.governs(case.suite) or case.attempts or case.id.startswith(PREFIX):
            return False
        if case.kind in ("benchmark", "file", "exit") or own_or_enclosing(case.id, self._urgent):
            return False
        return not state.searches.follows_a_search(case.id)

    def holds_back(self, case: CaseState, state: RunState) -> bool:
        if not self.may_wait(case, state):
            return False
        return case.id not in (self._admitted if self.limited else self._sample(case.suite, state))

    def file_may_wait(self, suite: str, file: str, state: RunState) -> bool:
        """Whether a file can wait uncollected, which only one in a split suite's folder can."""
        listed = file in state.files[suite] and file not in self._urgent_files
        return self.limited and listed and suite not in self.samples

    def holds_back_file(self, suite: str, file: str, state: RunState) -> bool:
        return self.file_may_wait(suite, file, state) and file not in self._admitted

    def _sample(self, suite: str, state: RunState) -> set[str]:
        if self._sampled.get(suite, (0,))[0] != len(state.cases):
            tests = [c.id for c in state.cases.values() if c.suite == suite and "::" in c.id]
            chosen = spread_sample(tests, self.samples[suite], self.primitives)
            self._sampled[suite] = len(state.cases), chosen
        return self._sampled[suite][1]

    def _has_a_turn(self, case: CaseState, state: RunState) -> bool:
        return case.suite not in self.samples or case.id in self._sample(case.suite, state)

    def admit(self, state: RunState, seconds: float, *, searching: bool) -> bool:
        """Admit about so many seconds of the tests that have waited longest. False if none waits.

        A file that has yet to be collected is admitted for that alone. A search is admitted only
        while `searching`, since what it finds takes more time.
        """
        chosen: list[_Unit] = []
        for unit in sorted(self._units(state, searching), key=lambda unit: unit.order):
            if chosen and unit.order[0] != chosen[0].order[0]:
                break  # those that are admitted together run in their usual order
            chosen.append(unit)
            if (seconds := seconds - unit.seconds) <= 0:
                break
        for unit in chosen:
            self._admitted.update(unit.names)
        return bool(chosen)

    def _units(self, state: RunState, searching: bool) -> Iterator[_Unit]:
        usual, together = _usual_seconds(state), defaultdict(list)
        for case in state.cases.values():
            if case.suite in self.suites and self.holds_back(case, state):
                searches = state.searches.role(case.id)
                if self._has_a_turn(case, state) and (searching or not searches):
                    settings = self.suites[case.suite].settings
                    whole = file_of(case.id) if settings.split else case.suite
                    together[case.suite, whole if settings.keep_order else case.id].append(case.id)
        for (suite, _), names in together.items():
            seconds = sum(self._seconds(name, usual) for name in names)
            if state.searches.role(names[0]):
                seconds = max(seconds, FILE_SECONDS)
            yield _Unit(self._order(suite, names), names, seconds)
        for (suite, file), names in self._uncollected(state).items():
            if file not in self._admitted:
                seconds = sum(self._seconds(name, usual) for name in names) or FILE_SECONDS
                yield _Unit(self._order(suite, names or [file]), [file], seconds)

    def _order(self, suite: str, names: list[str]) -> tuple[str, bool, str]:
        """Among equals, a split suite comes last, and its files in an order that spreads them."""
        date = min(self.last[name].turn.date if name in self.last else "" for name in names)
        if not self.suites[suite].settings.split:
            return date, False, ""
        return date, True, hashlib.sha256(ascii(file_of(names[0])).encode()).hexdigest()

    def _seconds(self, name: str, usual: float) -> float:
        last = self.last.get(name)
        return last.seconds if last and last.turn.date else usual

    def _uncollected(self, state: RunState) -> dict[tuple[str, str], list[str]]:
        """By suite and file, the tests that each waiting file had when it was last collected."""
        files: dict[tuple[str, str], list[str]] = {
            (name, file): []
            for name, suite in self.suites.items()
            for file in state.files[name]
            if (name, file) not in state.discovered
            and file not in state.cases
            and suite.covers(file)
            and self.file_may_wait(name, file, state)
        }
        for test, last in self.last.items():
            files.get((last.suite, file_of(test)), []).append(test)
        return files

    def waiting(self, state: RunState, *, filtered: bool) -> dict[str, Case]:
        """A case for each test and file that has not had its turn in this run."""
        names = [
            (case.suite, case.id) for case in state.cases.values() if self.may_wait(case, state)
        ]
        if not self.limited:
            names = [(s, name) for s, name in names if name not in self._sample(s, state)]
        for (suite, file), tests in self._uncollected(state).items():
            names += [(suite, name) for name in dict.fromkeys([file, *([] if filtered else tests)])]
        cases = {}
        for suite, name in names:
            last = self.last.get(name) or LastResult(suite, Turn(), 0.0)
            cases[name] = Case(name, "not-run", last.seconds, suite=suite, waiting=last.turn)
        return cases

    def share(self, cases: list[Case], state: RunState) -> Share | None:
        """How much of the run's `cases` it covered; None if none waits."""
        if not any(case.waiting for case in cases):
            return None
        tests = [case for case in cases if "::" in case.id or not case.waiting]
        files = {file_of(case.id) for case in tests}
        unseen = [
            case for case in cases if case.waiting and case.id not in files and "::" not in case.id
        ]
        waiting = [case for case in tests if case.waiting]
        dates = [case.waiting.date for case in waiting if case.waiting and case.waiting.date]
        usual = _usual_seconds(state)
        left = sum(
            self._seconds(case.id, usual) for case in waiting if case.suite not in self.samples
        )
        for case in unseen:
            whole = self.suites[case.suite].settings.seconds
            left += whole / len(state.files[case.suite]) if whole else FILE_SECONDS
        done = [case for case in tests if case.outcome != "not-run"]
        spent = sum(c.duration for c in done if not own_or_enclosing(c.id, self._urgent))
        room = max(spent, BUSY * state.turns.seconds if state.turns else 0)
        runs = 1 + math.ceil(left / room) if left and room else 0
        return Share(
            ran=len(done),
            tests=len(tests),
            fraction=round(spent / (spent + left) if unseen else len(done) / len(tests), 4),
            unseen_files=len(unseen),
            never_run=len(waiting) - len(dates),
            oldest=min(dates, default=""),
            runs=runs,
        )


def _usual_seconds(state: RunState) -> float:
    timed = [
        c.attempts[0].duration for c in state.cases.values() if c.attempts and c.kind == "test"
    ]
    # A few tests that skip themselves at once say little of the rest.
    return max(fmean(timed or [0]), fmean([*timed, *[USUAL_SECONDS] * 100]))
