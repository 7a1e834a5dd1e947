"""What the progress line says of a run: how much is done, and how long the rest may take."""

import functools
import time

from harness.history.store import History, Query
from harness.runner.balance import Durations, past_durations
from harness.runner.journal import Journal
from harness.util.formatting import count, duration
from harness.workflows.inputs import Inputs


class Standing:
    def __init__(self, inputs: Inputs, journal: Journal) -> None:
        self._inputs, self._journal = inputs, journal
        self._first: tuple[float, int] | None = None
        """When a test was first seen to be done, and how many were by then."""

    def describe(self) -> str:
        state = self._journal.state
        if not state.cases:
            return ""
        failing = f", {state.failures:,} failing" * bool(state.failures)
        if state.done < len(state.cases):
            left = self._tests_left()
            return f": {state.done:,} done of {len(state.cases):,} found so far{failing}{left}"
        firsts = (case.attempts[0] for case in state.cases.values() if len(case.attempts) == 1)
        if waiting := sum(attempt.surprise for attempt in firsts):
            return f": {state.done:,} done{failing}, {waiting:,} of those left to try again"
        measured = sum(found.processes for found in state.evidence.values())
        if not measured:
            return f": {state.done:,} done{failing}"
        budget = max(state.budget(self._inputs.budget) - state.budget_spent, 0)
        left = f", up to {duration(max(round(budget), 1))} left to settle them"
        return f": {count(measured, 'timing')} so far{failing}{left * (not self._inputs.quota)}"

    def _tests_left(self) -> str:
        """By the tests' durations in earlier runs; or without those, by this run's pace."""
        state = self._journal.state
        waiting = [name for name, case in state.cases.items() if not case.attempts]
        self._first = self._first or (state.done and (time.monotonic(), state.done)) or None
        if self._durations.known:
            seconds = self._durations.of_tests(waiting) / self._inputs.request.jobs
        elif self._first and state.done > self._first[1]:
            pace = (time.monotonic() - self._first[0]) / (state.done - self._first[1])
            seconds = pace * len(waiting)
        else:
            return ""
        return f", about {duration(max(round(seconds), 1))} left for those"

    @functools.cached_property
    def _durations(self) -> Durations:
        inputs, journal = self._inputs, self._journal
        query = Query(journal.state.stacks["stack"].backend)
        store = History.of(inputs.request, journal.folder)
        return past_durations(store, query, inputs.plan.suites)
