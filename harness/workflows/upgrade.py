"""An upgrade: a run of the new stack, held to a run of the old one."""

import os
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness.config.plan import make_plan
from harness.config.settings import Config
from harness.history.last_results import last_good_run
from harness.history.project import project_of
from harness.history.store import History, Query
from harness.results import records
from harness.results.folder import JOURNAL, OLD, RESULTS
from harness.results.run import Request, Run, load_run
from harness.runner.journal import Journal
from harness.runner.time_limit import TimeLimit
from harness.runner.worker import LEFT_OUT
from harness.shared import apps
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.util.errors import InputError, suggest
from harness.util.files import shown, write_json
from harness.workflows.inputs import criteria_from_journal, read_inputs, stored_inputs
from harness.workflows.run import conclude, resume_run, start_run

MAX_REUSED_RUNS = 5
MIN_SECONDS = 120
"""With less of the limit left, the two stacks' costs are not compared."""


def complete_upgrade(run: Run, folder: Path, limit: TimeLimit | None = None) -> Run:
    """If `run` is the new half of an upgrade of live stacks, run the old stack and assess again.

    If a search has measured costs on both, the new run first goes on to compare them.
    """
    if run.purpose != "upgrade" or run.against is None or run.stopped:
        return run
    inputs, started = stored_inputs(run.request), time.monotonic()
    left = max(limit.left(len(run.cases)), 1) if limit else None
    with closing(Journal(folder)) as journal:
        if (folder / OLD / JOURNAL).is_file():
            old = resume_run(folder / OLD, max_time=left)
        else:
            passed = _passed_on_both(run, History.of(run.request, folder))
            if limit:  # only what did not pass can change the answer
                passed = [c.id for c in run.cases if c.outcome == "passed" or c.waiting]
                passed = [name for name in passed if not run.searches.role(name)]
            # An application that was compared has just run on the old stack.
            compared = [c.id for c in run.cases if c.oracle and c.id == apps.case_id(c.suite)]
            write_json(folder / OLD / LEFT_OUT, [*passed, *compared])
            old_inputs = read_inputs(inputs.config, replace(_old_request(run), max_time=left))
            old = start_run(old_inputs, folder / OLD)
        journal.reload()
        journal.add(records.TimeElapsed(time.monotonic() - started))
        comparisons = _comparisons(run, old)
        if limit and (left := limit.left(len(run.cases))) < MIN_SECONDS:
            comparisons = {}
        for name, suite in comparisons.items():
            journal.add(records.CasesFound(suite, [(name, "exclusive")]))
        if not comparisons:
            criteria = criteria_from_journal(inputs, journal)
            return conclude(replace(inputs, old=old), criteria, journal)
    return complete_upgrade(resume_run(folder, max_time=left), folder, limit)


def _comparisons(new: Run, old: Run) -> dict[str, str]:
    """The tests, with their suites, that are yet to compare what both stacks have measured."""
    passed = {case.id for case in old.cases if case.outcome == "passed"}
    both = (case for case in new.cases if case.outcome == "passed" and case.id in passed)
    screens = (case for case in both if new.searches.role(case.id) == "screen")
    wanted = {new.searches.case_beside(case.id, "comparison"): case.suite for case in screens}
    done = {"", *(case.id for case in new.cases)}
    return {name: suite for name, suite in wanted.items() if name not in done}


def _old_request(new: Run) -> Request:
    """The same tests, size and seed, and the programs that the new stack got wrong."""
    findings = [case.id for case in new.cases if new.searches.is_finding(case.id)]
    return replace(
        new.request,
        targets=[*new.request.targets, *findings],
        role="old",
        stack=new.request.against,
        backend=new.stack.backend,
        size=new.size,
        against="",
        strict=False,
        explain=False,
        install=[],
        commit="",
    )


def _passed_on_both(new: Run, store: History) -> list[str]:
    """The tests that passed on the new stack, and in a recent run of the very same old one."""
    alike = store.find(Query(new.stack.backend, same_stack=new.against, seed=new.request.seed))
    runs = store.load(reversed(alike[:MAX_REUSED_RUNS]))
    before = {case.id: case.outcome for _, run in runs for case in run.cases}
    passed = [case.id for case in new.cases if case.outcome == before.get(case.id) == "passed"]
    return [name for name in passed if not new.searches.role(name)]


def against_recorded_run(
    request: Request, config: Config, given: str, out: Path | None, *, seed_given: bool
) -> Request:
    """Hold an upgrade to the run `given`; or to the last good one in that folder, or in `reports`.

    It takes that run's size, and its seed unless `seed_given`. Raises InputError if none fits.
    """
    scopes, folder = make_plan(config, request.targets, Path(request.cwd)).scopes, Path(given)
    if given and not os.path.exists(given):  # noqa: PTH110 (pathlib raises on a long name)
        raise InputError(f"--from {given} is no stack and no run. {suggest(given, config.stacks)}")
    if not given:
        folder = _last_good(request, scopes, config, History.of(config, out), config.reports)
    elif not (folder / RESULTS).exists() and any(folder.glob(f"*/{RESULTS}")):
        history = History(folder.absolute(), project=project_of(config))
        folder = _last_good(request, scopes, config, history, folder)
    old = load_run(folder)
    if missing := old.not_asked(scopes):
        raise InputError(
            f"{folder} did not run all of {missing[0]}, so it cannot speak for it. "
            f"Name another run, or only targets that it ran: {' '.join(old.request.targets[:5])}."
        )
    if request.size and old.size and request.size != old.size:
        raise InputError(f"{folder} ran at size {old.size}. Leave --size out.")
    if not seed_given:
        request = replace(request, seed=old.request.seed, draw=old.request.draw)
    return replace(request, recorded=str(folder.absolute()), size=old.size)


def _last_good(
    request: Request, scopes: list[str], config: Config, history: History, where: Path
) -> Path:
    new = probe(open_stack(config, request.stack), request.backend, start=False).fingerprint
    if found := last_good_run(history, scopes, new):
        return found.folder
    raise InputError(
        f"{shown(where)} holds no run of {' '.join(request.targets[:5])} that passed on "
        f"{new.backend}. Give --from a stack in the config, or a run's folder."
    )
