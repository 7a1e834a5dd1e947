"""The second step of a run: runs the tests, retries failures, and measures the benchmarks."""

import json
from collections.abc import Callable
from contextlib import closing

from harness.history.recent_failures import failed_lately
from harness.history.store import History, Query
from harness.results import records
from harness.runner.balance import Durations, past_durations
from harness.runner.device_needs import uncovered
from harness.runner.journal import Journal
from harness.runner.measuring import Measurer
from harness.runner.nodes import Machine
from harness.runner.pairing import Pairing
from harness.runner.supervisor import Supervisor
from harness.runner.tasks import TaskPlanner
from harness.runner.worker import WorkerContext
from harness.shared.run_first import RUN_FIRST
from harness.util.files import write_text
from harness.workflows.inputs import Inputs
from harness.workflows.kept import keep_stack
from harness.workflows.prepare import Prepared


def execute(
    inputs: Inputs,
    prepared: Prepared,
    journal: Journal,
    machine: Machine,
    show: Callable[[str], None],
) -> None:
    """Run workers until every outcome is final, and the gate has decided or spent its budget.

    All that they report goes to the journal. Raises StackError when the last device is lost.
    """
    context, gate = prepared.candidate, prepared.criteria.gate
    supervisor = Supervisor(context, journal, show, machine)
    workers, jobs = len(machine.slots(context)), inputs.request.jobs
    if workers < jobs:
        journal.add(records.Note(f"--jobs {jobs} became {workers}, one to a device."))
    stack, store = context.fingerprint, History.of(inputs.request, journal.folder)
    query = Query(stack.backend)
    durations = past_durations(store, query, context.suites) if workers > 1 else Durations({})
    failed = failed_lately(store, query, _reorderable(context))
    if failed:
        write_text(journal.folder / RUN_FIRST, json.dumps(failed))

    def starts_paired(name: str) -> bool:
        return gate.first_pair(name, journal.state.evidence[name]) is not None

    masked = workers > 1 and stack.backend != "cpu" and len(stack.devices) > 1
    planner = TaskPlanner(
        context.suites, context.known, workers, starts_paired, durations, frozenset(failed), masked
    )
    pairing = Pairing(supervisor, context, journal, gate)
    references, budget = prepared.references, inputs.budget
    measurer = Measurer(
        gate, journal, planner, supervisor, pairing, references, budget, inputs.quota
    )
    with closing(machine.local.servers):
        first = next(iter(references.kept_source.values()), references.against)
        if first and first.context.suites:
            pairing.expect(next(iter(first.context.suites)), first)
        while tasks := planner.next_tasks(journal.state):
            supervisor.run(tasks)
        for suite in context.suites.values():
            # To collect a split suite twice would take too long.
            if references.against and not suite.settings.split:
                found = pairing.benchmarks_of(references.against, suite)
                journal.add(records.ReferenceCollected(found))
        while measurer.measure_once_more():
            while tasks := planner.next_tasks(journal.state):
                supervisor.run(tasks)
    with_ranks = {name for name, suite in context.suites.items() if suite.settings.ranks}
    if lack := uncovered(journal.state, stack, with_ranks):
        journal.add(lack)
    if context.keeping:
        keep_stack(inputs, context, journal, show)


def _reorderable(context: WorkerContext) -> set[str]:
    """The suites whose order is free. Both sides of an upgrade, and named tests, keep theirs."""
    if context.request.role or any("::" in target for target in context.request.targets):
        return set()
    return {
        name
        for name, suite in context.suites.items()
        if not (suite.settings.keep_order or suite.settings.search)
    }
