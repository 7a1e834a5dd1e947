"""The values that the steps of a run are given: its inputs, and the criteria for its verdict."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.analysis.known import KnownFailure, KnownFailures, all_entries
from harness.backends.cpu import core_count
from harness.config.loading import load_config
from harness.config.plan import Plan, capture_at, make_plan, selection_of
from harness.config.settings import Config
from harness.gate.baseline import (
    baseline_for,
    hardware_path,
    nearest_baselines,
    node_key,
    timings_before,
)
from harness.gate.past import EarlierSittings
from harness.gate.rules import Gate
from harness.history.lost_tests import (
    Acceptance,
    accepted_path,
    listed_passes,
    load_accepted,
    passed_path,
)
from harness.history.project import project_of
from harness.history.sittings import read_sittings
from harness.history.store import History
from harness.results.capture import load_capture
from harness.results.run import UPGRADE_HALVES, Request, Run, load_run
from harness.runner.journal import Journal
from harness.runner.rota import Rota
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import file_of
from harness.stack.derived import config_for
from harness.stack.diagnosis import BackendError
from harness.stack.opening import open_stack
from harness.stack.probing import probe
from harness.util.errors import InputError, StackError
from harness.util.files import shown
from harness.workflows.turns import rota_of


@dataclass(frozen=True)
class Inputs:
    """A request, with the files that it names read and checked."""

    config: Config
    request: Request
    plan: Plan
    known_failures: list[KnownFailure]
    base: Run | None
    """The run of `--base`."""
    old: Run | None
    """The run of an upgrade's old stack, where there is one yet."""
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    expected: Fingerprint | None = None
    """The stack that this run must find, when it repeats another run's measurements."""

    @property
    def budget(self) -> float:
        """The seconds for which the gate may measure again."""
        given = self.request.budget
        return self.plan.budget(self.config) if given is None else given


def read_inputs(config: Config, request: Request) -> Inputs:
    """Resolve the targets and read the other runs. Raises InputError for anything wrong."""
    request = replace(
        request,
        project=request.project or project_of(config),
        reports=str(config.reports),
        selection=selection_of(config, request.targets, Path(request.cwd)),
        pull_request=request.pull_request or bool(request.base) or in_pull_request(),
    )
    config = config_for(config, request)
    plan = make_plan(config, request.targets, Path(request.cwd))
    if not (request.max_time or request.samples):
        request = replace(request, max_time=plan.max_time)
    if request.filters:  # which select tests, so they leave out a tier's applications
        named = {file_of(target) for target in request.selection}
        plan = replace(
            plan, suites={n: s for n, s in plan.suites.items() if not s.app or n in named}
        )
    for suite in (suite for suite in plan.suites.values() if not suite.settings.outside):
        for folder in set(filter(None, map(capture_at, map(suite.path_of, suite.scopes)))):
            load_capture(folder)
    for name in filter(None, [request.stack, request.against]):
        config.stack(name)
    if request.backend not in config.backend_names:  # it may be one that `auto` finds
        probe(open_stack(config, request.stack), request.backend, start=False)
    if request.site:
        config.site(request.site)
    base, old = (load_run(Path(run)) if run else None for run in (request.base, request.recorded))
    return Inputs(config, request, plan, all_entries(config), base, old)


def in_pull_request() -> bool:
    """Whether Jenkins is building a pull request."""
    return bool(os.environ.get("CHANGE_ID", "").strip())


def stored_inputs(request: Request) -> Inputs:
    """The inputs of a run that began earlier, from the config file that it had."""
    cwd = Path(request.cwd)
    if not cwd.is_dir():
        raise InputError(f"The run began in {cwd}, which is gone. Start a new run.")
    return read_inputs(load_config(Path(request.config) if request.config else None, cwd), request)


@dataclass(frozen=True)
class Criteria:
    """What the results are judged by, all of which depends on the stack."""

    stack: Fingerprint
    size: str
    known: KnownFailures
    gate: Gate
    rota: Callable[[], Rota]
    """Which tests may wait. It is made when it is first needed, once the suites are staged."""
    accepted_losses: list[Acceptance]
    passes: list[Run] = field(default_factory=list)
    """The tests that the baseline lists as passing."""


def criteria_for(inputs: Inputs, stack: Fingerprint, journal: Journal) -> Criteria:
    """Select a stack's known failures and baseline. Raises InputError if a file is damaged."""
    config, request = inputs.config, inputs.request
    baseline, nearest = None, {}
    if request.recorded and inputs.old:
        baseline = timings_before(inputs.old, baseline_for(config, stack), stack)
    elif request.use_baseline and request.purpose not in UPGRADE_HALVES:  # those pair all
        baseline = baseline_for(config, stack)
        others = nearest_baselines(config, stack).items()
        nearest = {shown(file, config.root): other for file, other in others}
    commands = {name: suite.app.command for name, suite in inputs.plan.suites.items() if suite.app}
    baseline = baseline and baseline.without_other_commands(commands)
    pinned = stack.on_cpu and 0 < config.gate.cores < core_count(stack)
    all_cores = pinned and (inputs.plan.all_cores or request.purpose == "upgrade")

    def nights() -> EarlierSittings:
        assert baseline
        history = History.of(request, journal.folder, Path(request.recorded or journal.folder))
        return read_sittings(history, baseline, stack, journal.state.started)

    gate = Gate(config.gate, baseline, None, nearest, all_cores)
    return Criteria(
        stack,
        request.size or inputs.plan.size("cpu" if stack.on_cpu else stack.backend),
        KnownFailures(inputs.known_failures, stack),
        replace(gate, node=node_key(stack.host), nights=functools.cache(nights)),
        functools.cache(lambda: rota_of(inputs.request, inputs.plan, stack, journal)),
        load_accepted(accepted_path(hardware_path(config, stack))),
        listed_passes(passed_path(hardware_path(config, stack)), stack)
        if request.use_baseline
        else [],
    )


def criteria_from_journal(
    inputs: Inputs, journal: Journal, error: StackError | None = None
) -> Criteria:
    """The criteria for the stacks that a journal names, where no `Prepared` is at hand.

    If no stack has started, they are empty, with as much of its fingerprint as `error` holds.
    """
    request, state = inputs.request, journal.state
    if "stack" not in state.stacks:
        probed = error.stack if isinstance(error, BackendError) else None
        stack = probed or Fingerprint(name=request.stack, backend=request.backend)
        return Criteria(
            stack,
            request.size,
            KnownFailures([], stack),
            Gate(inputs.config.gate),
            lambda: Rota({}),
            [],
        )
    criteria = criteria_for(inputs, state.stacks["stack"], journal)
    return replace(
        criteria, gate=replace(criteria.gate, against=state.stacks.get("reference stack"))
    )
