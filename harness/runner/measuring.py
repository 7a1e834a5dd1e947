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
from harness.runner.journal import Journal
from harness.runner.outcomes import case_status
from harness.runner.pairing import Pairing
from harness.runner.references import Reference, References
from harness.runner.state import CaseState, RunState
from harness.runner.supervisor import Supervisor
from harness.runner.tasks import Task, TaskPlanner

# A benchmark is given up after this many of its processes have brought no timing.
MAX_LOST = 4


@dataclass(frozen=True)
class Quota:
    """A fixed amount of measuring, in place of what the gate asks for."""

    samples: int = 0
    pairs: int = 0
    keep: bool = False
    """The stack is to be kept afterwards."""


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
    quota: Quota | None

    def measure_once_more(self) -> bool:
        """Give one more process, or pair, to each benchmark that needs it. False if none does."""
        state = self.journal.state
        wanted = self._wanted()
        # The first few processes are the measurement itself; the budget is for measuring again.
        first = [
            (case, measure)
            for case, measure in wanted
            if self.quota
            or state.evidence[case.id].count(measure)
            < LOOKS[0] * (PROOFS if measure == "kept-sample" else 1)
        ]
        for measure, reference, task in self._tasks(first or wanted):
            if not first and state.budget_spent >= state.budget(self.budget):
                return False
            started = time.monotonic()
            if reference is None:
                self.supervisor.run([task])
            elif measure == "kept-sample":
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
                measure = self.gate.first_pair(case.id, evidence) or "sample"
            elif status.outcome == "skipped" and self.gate.first_pair(case.id, evidence) == "pair":
                # Whether that is a loss depends on the reference, which may not have reached it.
                answered = evidence.untimed.get("pair") or evidence.candidate_untimed
                measure = None if answered or len(case.attempts) >= MAX_LOST else "pair"
            elif case.id in timed and len(case.attempts) - evidence.processes < MAX_LOST:
                measure = self._next_measure(case.id, evidence, len(timed))
            if measure:
                wanted.append((case, measure))
        return wanted

    def _next_measure(self, name: str, evidence: Evidence, count: int) -> Measure | None:
        if self.quota is None:
            return self.gate.next_measure(name, evidence, count)
        if len(evidence.samples) < self.quota.samples:
            return "sample"
        more = evidence.count("pair") < self.quota.pairs and evidence.can_measure("pair")
        return "pair" if more else None

    def _tasks(
        self, wanted: list[tuple[CaseState, Measure]]
    ) -> list[tuple[Measure, Reference | None, Task]]:
        """A process for each sample. A suite's pairs share two, since both run the same list."""
        groups: dict[tuple[bool, str, Measure, Reference | None], list[CaseState]]
        groups = defaultdict(list)
        for case, measure in wanted:
            evidence = self.journal.state.evidence[case.id]
            main = self.gate.main_pair(case.id, evidence) or "pair"
            reference = self.references.of(
                case.id, main if measure == "all-cores-pair" else measure
            )
            shared = measure.endswith("pair") and not self._needs_own_pair(evidence, measure)
            # One run of an application times all its phases.
            shared |= self.planner.suites[case.suite].app is not None
            groups[shared, case.suite if shared else case.id, measure, reference].append(case)
        ordered = sorted(groups, key=lambda key: key[0])
        return [(key[2], key[3], self.planner.measurement(groups[key])) for key in ordered]

    def _needs_own_pair(self, evidence: Evidence, measure: Measure) -> bool:
        on_cpu = self.pairing.candidate.fingerprint.on_cpu
        pairs = [] if measure == "all-cores-pair" else evidence.pairs.get(measure, [])
        return evidence.out_of_memory or wants_fresh_processes(
            pairs, self.gate.settings, on_cpu=on_cpu
        )
