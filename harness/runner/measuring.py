"""Spends a run's measuring time on the benchmarks that are still in doubt."""

import time
from collections import defaultdict
from dataclasses import dataclass

from harness.analysis.known import KnownFailures
from harness.gate.against_kept import PROOFS
from harness.gate.costs import wants_fresh_processes
from harness.gate.evidence import Evidence
from harness.gate.rules import Gate
from harness.gate.statistics import LOOKS
from harness.results import records
from harness.results.records import Measure, Stage
from harness.results.run import Request
from harness.runner.journal import Journal
from harness.runner.outcomes import case_status
from harness.runner.pairing import Pairing
from harness.runner.references import Reference, References
from harness.runner.state import CaseState, RunState
from harness.runner.supervisor import Supervisor
from harness.runner.tasks import Task, TaskPlanner

# A benchmark is given up after this many of its processes have brought no timing.
MAX_LOST = 4


def timed_benchmarks(state: RunState, known: KnownFailures) -> dict[str, Evidence]:
    """The evidence on each benchmark that has a timing, and whose own check passes at times."""
    timed = {name: evidence for name, evidence in state.evidence.items() if evidence.timings}
    statuses = {name: case_status(state.cases[name], state, known) for name in timed}
    return {n: timed[n] for n, s in statuses.items() if s.outcome in ("passed", "flaky") or s.rate}


@dataclass(frozen=True)
class Measurer:
    """Measures each benchmark until the gate decides, the budget is spent or the quota is met."""

    gate: Gate
    journal: Journal
    planner: TaskPlanner
    supervisor: Supervisor
    pairing: Pairing
    references: References
    budget: float
    request: Request

    def measure_once_more(self) -> bool:
        """Give one more process, or pair, to each benchmark that needs it. False if none does."""
        state = self.journal.state
        wanted = self._wanted()
        # The first few processes are the measurement itself; the budget is for measuring again.
        first = [
            (case, measure)
            for case, measure in wanted
            if self.request.has_quota
            or state.evidence[case.id].count(measure)
            < LOOKS[0] * (PROOFS if measure == Measure.OUTSIDE_THE_STACK else 1)
        ]
        for measure, reference, task in self._tasks(first or wanted):
            if not first and state.budget_spent >= state.budget(self.budget):
                return False
            started = time.monotonic()
            if reference is None:
                self.supervisor.run([task])
            elif measure == Measure.OUTSIDE_THE_STACK:
                self.pairing.sample(task, reference)
            else:
                self.pairing.run(task, measure, reference)
            seconds = time.monotonic() - started
            self.journal.add(records.TimeSpent(seconds, not first, measure, task.tests or []))
        return bool(wanted)

    def _wanted(self) -> list[tuple[CaseState, Measure]]:
        state = self.journal.state
        timed = timed_benchmarks(state, self.planner.known)
        wanted: list[tuple[CaseState, Measure]] = []
        for case in state.cases.values():
            if case.kind != "benchmark" or case.suite not in self.planner.suites:
                continue
            measure: Measure | None = None
            evidence = state.evidence[case.id]
            status = case_status(case, state, self.planner.known)
            if status.needs == Stage.FIRST:  # the planner has left that to the pairing
                measure = self.gate.first_pair(case.id, evidence) or Measure.STORED_TIMINGS
            elif (
                status.outcome == "skipped"
                and self.gate.first_pair(case.id, evidence) == Measure.REFERENCE_STACK
            ):
                # Whether that is a loss depends on the reference, which may not have reached it.
                answered = (
                    evidence.untimed.get(Measure.REFERENCE_STACK) or evidence.candidate_untimed
                )
                measure = (
                    None if answered or len(case.attempts) >= MAX_LOST else Measure.REFERENCE_STACK
                )
            elif case.id in timed and len(case.attempts) - evidence.processes < MAX_LOST:
                measure = self._next_measure(case.id, evidence, len(timed))
            if measure:
                wanted.append((case, measure))
        return wanted

    def _next_measure(self, name: str, evidence: Evidence, count: int) -> Measure | None:
        if not self.request.has_quota:
            return self.gate.next_measure(name, evidence, count)
        if len(evidence.samples) < self.request.samples:
            return Measure.STORED_TIMINGS
        measure = Measure.REFERENCE_STACK
        more = evidence.count(measure) < self.request.pairs and evidence.can_measure(measure)
        return measure if more else None

    def _tasks(
        self, wanted: list[tuple[CaseState, Measure]]
    ) -> list[tuple[Measure, Reference | None, Task]]:
        """A process for each sample. A suite's pairs share two, since both run the same list."""
        groups: dict[tuple[bool, str, Measure, Reference | None], list[CaseState]]
        groups = defaultdict(list)
        for case, measure in wanted:
            evidence = self.journal.state.evidence[case.id]
            main = self.gate.main_pair(case.id, evidence) or Measure.REFERENCE_STACK
            reference = self.references.of(
                case.id, main if measure == Measure.ALL_CORES else measure
            )
            shared = measure.is_pair and not self._needs_own_pair(evidence, measure)
            # One run of an application times all its phases.
            shared |= self.planner.suites[case.suite].app is not None
            groups[shared, case.suite if shared else case.id, measure, reference].append(case)
        ordered = sorted(groups, key=lambda key: key[0])
        return [(key[2], key[3], self.planner.measurement(groups[key])) for key in ordered]

    def _needs_own_pair(self, evidence: Evidence, measure: Measure) -> bool:
        on_cpu = self.pairing.candidate.fingerprint.on_cpu
        pairs = [] if measure == Measure.ALL_CORES else evidence.pairs.get(measure, [])
        return evidence.out_of_memory or wants_fresh_processes(
            pairs, self.gate.settings, on_cpu=on_cpu
        )
