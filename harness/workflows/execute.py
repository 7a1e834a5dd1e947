"""The second step of a run: runs the tests, retries failures, and measures the benchmarks."""

import json
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from harness.apps.checks import OutputChecks
from harness.history.last_results import failed_lately
from harness.history.store import History, Query
from harness.kept.keeping import keep_stack
from harness.results import records
from harness.results.run import UPGRADE_HALVES
from harness.runner.balance import Durations, past_durations
from harness.runner.device_needs import uncovered
from harness.runner.journal import Journal
from harness.runner.measuring import Measurer
from harness.runner.nodes import MAX_ON_A_DEVICE, Machine
from harness.runner.pairing import Pairing, why_in_turn
from harness.runner.rota import Rota
from harness.runner.supervisor import Supervisor
from harness.runner.tasks import TaskPlanner
from harness.runner.time_limit import TimeLimit
from harness.runner.worker import RUN_FIRST, WorkerContext
from harness.util.files import write_text
from harness.util.interrupts import TimeIsUp, set_alarm
from harness.workflows.findings import FindingJudge
from harness.workflows.inputs import Inputs
from harness.workflows.prepare import Prepared

BATCHES = 8
"""Under a limit, tests run in about so many batches, after each of which failures are retried."""
MIN_BATCH_SECONDS = 60
"""Each batch imports its files again."""
SEARCH_SHARE = 2 / 3
"""A search starts only in this much of the limit, so that what it finds can still be judged."""
OLD_STACKS_SHARE = 0.2
"""What an upgrade with failures leaves besides, for the old stack to try them."""
EXPLAIN_SHARE = 0.1
"""What a run with failures leaves of its limit, at most, for explaining them."""


def execute(
    inputs: Inputs,
    prepared: Prepared,
    journal: Journal,
    machine: Machine,
    show: Callable[[str], None],
) -> None:
    """Run workers until every outcome is final, and the gate has decided or spent its budget.

    All that they report goes to the journal. Raises StackError when the last device is lost, and
    TimeIsUp if the run's limit cuts into what must always run.
    """
    gate, references = prepared.criteria.gate, prepared.references
    outputs = OutputChecks(
        prepared.candidate,
        inputs.config,
        references,
        None if inputs.request.has_quota else gate.baseline,
        inputs.old,
        journal,
        machine.local.servers,
        show,
    )
    context = outputs.begin()
    rota, history = prepared.criteria.rota(), History.of(inputs.request, journal.folder)
    supervisor = Supervisor(context, journal, show, machine, rota)
    planner = _planner(inputs, prepared, journal, len(machine.slots(context)), history)
    pairing = Pairing(supervisor, context, journal, gate)
    limit = journal.state.limit
    measurer = Measurer(gate, journal, planner, supervisor, pairing, references, 0, inputs.request)
    findings = FindingJudge(inputs, prepared, journal, supervisor.show)
    work = _Work(journal, planner, supervisor, measurer, findings, outputs)
    with closing(machine.local.servers), closing(findings):
        first = next(iter(references.kept_source.values()), references.against)
        if first and first.context.suites:
            pairing.expect(next(iter(first.context.suites)), first)
        work.run_tests()
        for suite in context.suites.values():
            # To collect a split suite twice would take too long.
            if references.against and not (suite.settings.split or suite.app):
                found = pairing.benchmarks_of(references.against, suite)
                journal.add(records.ReferenceCollected(found))
        work.finish(0 if limit else inputs.budget)
        if limit:
            journal.add(records.TurnsBegun(max(limit.left(), 0) * planner.workers))
            try:
                _take_turns(inputs, work, rota, limit)
            except TimeIsUp as error:
                if not error.orderly:
                    raise
    stack = context.fingerprint
    with_ranks = {name for name, suite in context.suites.items() if suite.settings.ranks}
    earlier = (past.head.stack for past in history.find(Query(stack.backend, stack.hardware)))
    had = max((len(old.devices) for old in earlier if old.host == stack.host), default=0)
    if lack := uncovered(journal.state, stack, with_ranks, had):
        journal.add(lack)
    if context.keeping:
        keep_stack(inputs.config, context, journal, show)


@dataclass(frozen=True)
class _Work:
    journal: Journal
    planner: TaskPlanner
    supervisor: Supervisor
    measurer: Measurer
    findings: FindingJudge
    outputs: OutputChecks

    def run_tests(self) -> None:
        while tasks := self.planner.next_tasks(self.journal.state):
            self.supervisor.run(tasks)

    def finish(self, budget: float) -> None:
        """Give all that does not wait its verdict, measuring again for `budget` seconds in all."""
        measurer = replace(self.measurer, budget=budget)
        self.run_tests()
        self.outputs.check_applications()
        self.run_tests()
        while measurer.measure_once_more():
            self.run_tests()
        self.outputs.check_benchmarks()
        self.findings.compare_new()
        self.findings.plan_replay()
        self.run_tests()


def _take_turns(inputs: Inputs, work: _Work, rota: Rota, limit: TimeLimit) -> None:
    """Spend what is left of the limit: up to half on timings in doubt, then on waiting tests."""
    state, explain = work.journal.state, inputs.config.explain
    work.finish(min(inputs.budget, state.budget_spent + limit.left() / 2))
    while True:
        set_alarm(limit.alarm(cases := len(state.cases) + len(rota.last)))
        left = limit.left(cases)
        if state.failures and inputs.request.explain:
            left -= min(explain.budget, EXPLAIN_SHARE * limit.seconds)
        if state.failures and inputs.request.is_live_upgrade:
            left -= OLD_STACKS_SHARE * limit.seconds
        batch = min(max(limit.seconds / BATCHES, MIN_BATCH_SECONDS), math.ceil(left))
        searching = left > (1 - SEARCH_SHARE) * limit.seconds
        if left <= 0 or not rota.admit(state, batch * work.planner.workers, searching=searching):
            break
        work.finish(0)
    work.finish(inputs.budget)


def _planner(
    inputs: Inputs, prepared: Prepared, journal: Journal, workers: int, history: History
) -> TaskPlanner:
    context, gate = prepared.candidate, prepared.criteria.gate
    stack, jobs = context.fingerprint, inputs.request.jobs
    if workers < jobs:
        why = why_in_turn(stack) or f"a device takes at most {MAX_ON_A_DEVICE}"
        journal.add(records.Note(f"--jobs {jobs} became {workers}: {why}."))
    query = Query(stack.backend)
    durations = past_durations(history, query, context.suites) if workers > 1 else Durations({})
    # Under a limit they come first anyway.
    failed = [] if journal.state.limit else failed_lately(history, query, _reorderable(context))
    if failed:
        write_text(journal.folder / RUN_FIRST, json.dumps(failed))

    def starts_paired(name: str) -> bool:
        return gate.first_pair(name, journal.state.evidence[name]) is not None

    masked = workers > 1 and stack.backend != "cpu" and len(stack.devices) > 1
    return TaskPlanner(
        context.suites,
        context.known,
        workers,
        starts_paired,
        durations,
        frozenset(failed),
        masked,
        prepared.criteria.rota(),
    )


def _reorderable(context: WorkerContext) -> set[str]:
    """The suites whose order is free. Both sides of an upgrade, and named tests, keep theirs."""
    request = context.request
    if request.purpose in UPGRADE_HALVES or any("::" in target for target in request.targets):
        return set()
    return {
        name
        for name, suite in context.suites.items()
        if not (suite.settings.keep_order or suite.settings.search)
    }
