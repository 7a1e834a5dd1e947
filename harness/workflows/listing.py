"""`harness list`: collects the targets' tests, and runs none."""

import sys
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness.history.store import History, Query
from harness.report.progress import progress
from harness.results import records
from harness.results.records import Stage
from harness.runner.balance import Durations, past_durations
from harness.runner.journal import Journal
from harness.runner.nodes import Machine
from harness.runner.state import CaseState
from harness.runner.supervisor import Supervisor
from harness.runner.tasks import Task, TaskPlanner
from harness.shared import apps
from harness.shared.fingerprint import Fingerprint
from harness.util.cache import scratch_folder
from harness.workflows.inputs import Inputs
from harness.workflows.prepare import prepare


@dataclass(frozen=True)
class Listing:
    stack: Fingerprint
    cases: list[CaseState]
    """One with an attempt is a file that could not be collected, or that skipped itself."""
    unavailable: dict[str, str]
    """Why each suite that could not be staged was not."""
    durations: Durations


def list_cases(inputs: Inputs) -> Listing:
    """Raises StackError if the backend does not start, since ids can depend on it."""
    inputs = replace(inputs, request=replace(inputs.request, use_baseline=False))
    config, machine = inputs.config, Machine()
    with (
        scratch_folder(config.cache) as scratch,
        closing(Journal(Path(scratch))) as journal,
        progress(sys.stderr, plain=False) as show,
    ):
        prepared = prepare(inputs, journal, machine, show)
        context = prepared.candidate
        for name in (name for name, suite in context.suites.items() if suite.app):
            journal.add(records.CasesFound(name, [(apps.case_id(name), "exclusive")]))
            journal.add(records.PathsDiscovered(name, [name]))
        planner = TaskPlanner(context.suites, context.known, 1, lambda _: False)
        supervisor = Supervisor(context, journal, show, machine, planner.rota)
        while tasks := list(filter(_discovers, planner.next_tasks(journal.state))):
            supervisor.run([replace(task, kinds=()) for task in tasks])
    rota = prepared.criteria.rota()
    state, stack = journal.state, context.fingerprint
    query = Query(stack.backend, stack.hardware)
    return Listing(
        stack,
        [case for case in state.cases.values() if not rota.holds_back(case, state)],
        {suite.name: suite.unavailable for suite in state.staged.records if suite.unavailable},
        past_durations(History.of(inputs.request), query, context.suites),
    )


def _discovers(task: Task) -> bool:
    return task.tests is None and task.stage == Stage.FIRST
