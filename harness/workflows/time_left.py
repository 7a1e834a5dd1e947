"""How long a run will take: before it starts, and for the progress line."""

import functools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean

from harness.config.plan import Suite
from harness.gate.statistics import LOOKS
from harness.history.store import History, Query
from harness.runner.balance import Durations, past_durations
from harness.runner.journal import Journal
from harness.runner.rota import USUAL_SECONDS
from harness.runner.state import CaseState, RunState
from harness.util.formatting import count, duration
from harness.workflows.inputs import Inputs

PROCESS_SECONDS = 2.0
"""To start a worker, and import jax in it."""
BENCHMARK_SECONDS = 3.0
"""One timing of a benchmark that has never run."""
FINDING_SECONDS = 20.0
"""To repeat a search's finding, and try it on another stack."""
TRUST = 0.03
"""A suite's pace in this run counts as much as the forecast once this share of it is done."""


def expected_seconds(inputs: Inputs, suite: Suite, past: Durations) -> float:
    """The time of a suite's tests on one worker: by earlier runs, its `seconds`, or its source."""
    if sample := inputs.plan.samples.get(suite.name):
        return sample * USUAL_SECONDS + 2 * PROCESS_SECONDS * len(suite.scopes)
    known = past.of_suite(suite)
    whole = set(map(suite.id_of, suite.settings.paths)) <= set(suite.scopes)
    if known and not past.is_partial(suite):
        return known
    if whole and suite.settings.seconds:
        return suite.settings.seconds
    return known or USUAL_SECONDS * sum(_tests_in(suite, scope) for scope in suite.scopes)


def _tests_in(suite: Suite, scope: str) -> int:
    """A guess, without importing anything. A function that is parametrized counts as four."""
    if "::" in scope:
        return 1
    if suite.settings.outside:  # it may not be staged yet
        return 200
    path = suite.path_of(scope)
    files = [*path.rglob("test_*.py"), *path.rglob("*_test.py")] if path.is_dir() else [path]
    text = b"\n".join(file.read_bytes() for file in files if file.is_file())
    return len(re.findall(rb"def test", text)) + 3 * len(re.findall(rb"parametrize", text))


def describe_estimate(inputs: Inputs) -> str:
    """A line for `--dry-run`."""
    request, history = inputs.request, History.of(inputs.request)
    query = Query("" if request.backend == "auto" else request.backend)
    alike = [
        past.head
        for past in history.find(query)
        if past.head.is_whole
        and not past.head.rotates
        and (past.head.request.selection, past.head.request.jobs)
        == (request.selection, request.jobs)
        and (past.head.stack.name, past.head.request.size) == (request.stack, request.size)
    ]
    if alike and not request.is_filtered:
        seconds, basis = alike[0].duration, f"as run {alike[0].id} did"
    else:
        past = past_durations(history, query, inputs.plan.suites)
        tests = sum(expected_seconds(inputs, s, past) for s in inputs.plan.suites.values())
        seconds = tests / request.jobs + PROCESS_SECONDS * (1 + len(inputs.plan.suites))
        basis = "by earlier runs" if past.known else "a guess for one core, before any run"
        basis += "; the gate's time comes on top"
    if request.max_time and seconds > request.max_time:
        runs = count(int(seconds // request.max_time) + 1, "run")
        return (
            f"It ends after {duration(request.max_time)}. All of it would take about "
            f"{_rounded(seconds)} ({basis}), and so {runs} or more"
        )
    return f"It takes about {_rounded(seconds)} ({basis})"


def _rounded(seconds: float) -> str:
    return duration(max(round(seconds), 1) if seconds < 300 else 60 * round(seconds / 60))


class ProgressEstimate:
    """What the progress line says of a run: how much is done, and how long the rest may take."""

    def __init__(self, inputs: Inputs, journal: Journal) -> None:
        self._inputs, self._journal = inputs, journal
        self._forecasts: dict[str, float] = {}
        self._first: tuple[float, float] | None = None
        """When tests were first seen to be done, and the seconds that those had taken."""

    def describe(self) -> str:
        state = self._journal.state
        if not state.cases:
            return ""
        said = [f"{state.done:,} done of {self._planned(state):,} found so far"]
        if timings := sum(found.processes for found in state.evidence.values()):
            said.append(count(timings, "timing"))
        if state.failures:
            said.append(f"{state.failures:,} failing")
        left = self.seconds_left()
        if left or not timings:
            said.append(f"about {_rounded(left)} left")
        elif not self._inputs.request.has_quota:
            budget = max(state.budget(self._inputs.budget) - state.budget_spent, 0)
            limit = state.limit.left() if state.limit else budget
            said.append(f"up to {_rounded(min(budget, limit))} more to settle the timings")
        return f": {', '.join(said)}"

    def _planned(self, state: RunState) -> int:
        """The cases found, of which a sampled suite counts only with its sample."""
        samples = self._inputs.plan.samples
        found = Counter(case.suite for case in state.cases.values())
        return max(state.done, sum(min(n, samples.get(suite, n)) for suite, n in found.items()))

    def seconds_left(self) -> float:
        """The seconds left for the tests, the retries and each benchmark's first measurements."""
        state, by_suite = self._journal.state, defaultdict(list)
        for case in state.cases.values():
            by_suite[case.suite].append(case)
        suites = [s for name, s in self._inputs.plan.suites.items() if name in state.staged.roots]
        tests = sum(self._tests_left(suite, by_suite[suite.name]) for suite in suites)
        firsts = (case.attempts[0] for case in state.cases.values() if len(case.attempts) == 1)
        retries = sum(
            FINDING_SECONDS
            if state.searches.is_finding(first.id)
            else first.duration + PROCESS_SECONDS
            for first in firsts
            if first.surprise
        )
        left = tests * self._overhead(state) + retries + sum(self._measuring_left(state))
        return min(left, max(state.limit.left(), 0)) if state.limit else left

    def _tests_left(self, suite: Suite, cases: list[CaseState]) -> float:
        """The time of the remaining tests: their forecast, scaled by this run's pace so far."""
        state, past = self._journal.state, self._durations
        whole = self._expected(suite.name)
        if not cases:
            return whole
        tests = [case for case in cases if case.kind != "benchmark"]
        files = state.files[suite.name]
        unseen = [file for file in files if (suite.name, file) not in state.discovered]
        later = past.of_files(unseen) if past.of_suite(suite) and not past.is_partial(suite) else 0
        later = later or whole * len(unseen) / max(len(files), 1)
        planned = min(len(tests), self._inputs.plan.samples.get(suite.name, len(tests)))
        usual = max(whole - later, 0.01) / max(planned, 1)
        done = [case for case in tests if case.attempts]
        forecast = sum(past.of_test(case.id, usual) for case in done)
        ahead = [past.of_test(case.id, usual) for case in tests if not case.attempts]
        pending = fmean(ahead) * max(planned - len(done), 0) if ahead else 0.0
        prior = TRUST * (forecast + pending + later) + 1e-9
        prior *= 1 if past.of_suite(suite) or suite.settings.seconds else 0.01
        pace = (sum(case.attempts[0].duration for case in done) + prior) / (forecast + prior)
        return (pending + later) * pace

    def _overhead(self, state: RunState) -> float:
        """The run's seconds for each second of a test, given its workers and their starts."""
        firsts = (
            c.attempts[0] for c in state.cases.values() if c.attempts and c.kind != "benchmark"
        )
        worked = sum(attempt.duration for attempt in firsts)
        now = time.monotonic() - state.measuring_seconds
        if worked and self._first is None:
            self._first = now, worked
        began, before = self._first or (now, worked)
        prior = 5 * PROCESS_SECONDS
        return (now - began + prior / self._inputs.request.jobs) / (worked - before + prior)

    def _measuring_left(self, state: RunState) -> Iterator[float]:
        request = self._inputs.request
        benchmarks = [case for case in state.cases.values() if case.kind == "benchmark"]
        seen = [c.attempts[0].duration for c in benchmarks if c.attempts]
        usual = fmean(seen) if seen else BENCHMARK_SECONDS
        for case in benchmarks:
            evidence = state.evidence[case.id]
            if case.attempts and not evidence.timings:
                continue
            paired = bool(request.against or evidence.kept)
            wanted = request.samples + request.pairs
            if not wanted:
                wanted = LOOKS[0] if paired or case.id in state.recordings else 1
                wanted += paired and self._inputs.plan.all_cores and state.stacks["stack"].on_cpu
            each = self._durations.of_test(case.id, usual) + PROCESS_SECONDS
            if evidence.seconds:
                each = fmean(evidence.seconds.values())
            yield max(wanted - evidence.processes, 0) * each

    @functools.cached_property
    def _durations(self) -> Durations:
        history = History.of(self._inputs.request, self._journal.folder)
        query = Query(self._journal.state.stacks["stack"].backend)
        return past_durations(history, query, self._inputs.plan.suites)

    def _expected(self, suite: str) -> float:
        if suite not in self._forecasts:
            self._forecasts[suite] = expected_seconds(
                self._inputs, self._inputs.plan.suites[suite], self._durations
            )
        return self._forecasts[suite]
