"""Explains a run's failures and regressions, and adds the explanations to it."""

import logging
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from harness.analysis.causes import digest, find_causes
from harness.analysis.diff import diff
from harness.apps.checks import baseline_oracle
from harness.backends import backend_of
from harness.config.settings import Config
from harness.diagnose.explain.cures import Cure
from harness.diagnose.explain.failures import explain_failure
from harness.diagnose.explain.good_stacks import good_stacks
from harness.diagnose.explain.inquiry import Inquiry
from harness.diagnose.explain.slowdowns import explain_slowdown
from harness.history.store import History, earlier_than
from harness.report.progress import progress
from harness.results.causes_file import FOLDER, save_causes, with_saved_causes
from harness.results.changes import stack_changes
from harness.results.explanation import Explanation
from harness.results.run import FAILING, Benchmark, Case, Run
from harness.runner.forking import ForkServers
from harness.runner.journal import Journal
from harness.runner.nodes import Machine
from harness.runner.replays import CaseRunner
from harness.runner.time_limit import TimeLimit
from harness.runner.trials import OutOfTimeError, Setting, Trials
from harness.runner.worker import WorkerContext, outputs_folder
from harness.shared.ids import exit_id, within
from harness.util.errors import HarnessError, InputError, StackError, suggest
from harness.util.files import hide_from_pytest
from harness.util.formatting import count
from harness.util.interrupts import interruptible
from harness.workflows.inputs import Inputs, read_inputs, stored_inputs
from harness.workflows.prepare import Prepared, prepare, scratch_folders
from harness.workflows.publish import amend

log = logging.getLogger(__name__)

MIN_SHARE_SECONDS = 180
"""Each case may take this much of the budget, or more if that leaves as much for the others."""
MIN_SECONDS = 10
"""With less of a run's limit left, explaining is not begun."""
MAX_AUTOMATIC = 3
"""How many cases of each cause are explained unasked."""

Faulty = Case | Benchmark
"""A case that failed, or a benchmark that regressed."""


def with_explaining(inputs: Inputs, wanted: bool) -> Inputs:
    explain = wanted and inputs.config.explain.automatic
    return replace(inputs, request=replace(inputs.request, explain=explain))


def explain_new_faults(
    run: Run, folder: Path, most_seconds: float | None = None, limit: TimeLimit | None = None
) -> Run:
    """If the run asks for it, explain what is new in it. Whatever happens, its verdict stays."""
    if not run.request.explain or run.stopped or run.verdict == "pass":
        return run
    if limit and limit.left(len(run.cases)) < MIN_SECONDS:
        return run
    try:
        new = set(diff(_previous_run(run, folder), run).new_faults)
        faults = [f for f in faults_of(run, folder, MAX_AUTOMATIC) if f.id in new and not f.cause]
        config = stored_inputs(run.request).config
        budget = min(
            config.explain.budget, config.explain.budget if most_seconds is None else most_seconds
        )
        if limit:
            budget = min(budget, limit.left(len(run.cases)))
        alarm = limit.alarm(len(run.cases)) if limit else None
        return explain(run, folder, faults, budget, config, alarm) if faults and budget > 0 else run
    except KeyboardInterrupt:
        return with_saved_causes(run, folder)
    except Exception as error:
        log.debug("Explaining failed", exc_info=True)
        why = error if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
        return replace(run, notes=[*run.notes, f"Its faults were not explained. {why}"])


def _previous_run(run: Run, folder: Path) -> Run | None:
    history = History.of(run.request, folder)
    earlier = history.find(earlier_than(run, folder)) if run.previous else []
    previous = [past for past in earlier if past.head.id == run.previous]
    return next((whole for _, whole in history.load(previous)), None)


def _all_faults(run: Run) -> list[Faulty]:
    failures = [case for case in run.cases if case.outcome in FAILING]
    return [*failures, *(b for b in run.benchmarks if b.verdict == "regression")]


def faults_of(run: Run, folder: Path, each: int | None = None) -> list[Faulty]:
    """The first case of every cause, then the second of every one, and so on."""
    groups = [c.members[:each] for c in find_causes(run, folder) if c.kind != "flaky"]
    ranked = [(place, member) for group in groups for place, member in enumerate(group)]
    return [member for _, member in sorted(ranked, key=lambda pair: pair[0])]


def unfinished_faults(run: Run, folder: Path) -> list[Faulty]:
    """The faults that have no finished explanation. Unconfirmed failures come last."""
    unconfirmed = [case for case in run.cases if case.unconfirmed and case.outcome in FAILING]
    faults = [*faults_of(run, folder), *unconfirmed]
    return [fault for fault in faults if not (fault.cause and fault.cause.finished)]


def named_faults(run: Run, names: Sequence[str]) -> list[Faulty]:
    """The faults that these ids, files or folders name. Raises InputError if one names none."""
    known = [c for c in run.cases if c.outcome in ("known-failure", "existing") and c.reproduce]
    faults, found = [*_all_faults(run), *known], dict[str, Faulty]()
    for name in map(str.strip, names):
        named = [f for f in faults if within(f.id, name) or within(f.id.rpartition("::")[2], name)]
        if not named:
            hint = suggest(name, [fault.id for fault in faults][:20]) if faults else "It has none."
            raise InputError(f"'{name}' is no failure or regression of run {run.id}. {hint}")
        found |= {fault.id: fault for fault in named}
    return list(found.values())


def explain(
    run: Run,
    folder: Path,
    faults: Sequence[Faulty],
    budget: float,
    config: Config,
    alarm: float | None = None,
) -> Run:
    """Explain these in order while the budget lasts, and write the run's files again.

    Raises InputError if this is not the run's stack, and StackError if that does not start.
    """
    deadline, explained = time.monotonic() + budget, 0
    with (
        interruptible(alarm=alarm),
        progress(sys.stderr) as show,
        _reopened(run, folder, config, show) as opened,
    ):
        cures: list[Cure] = []
        try:
            for fault in faults:
                if (left := deadline - time.monotonic()) <= 0:
                    break
                share = min(left, max(MIN_SHARE_SECONDS, left / (len(faults) - explained)))
                found = _explain_one(run, folder, fault, *opened, cures, share, show)
                save_causes({fault.id: found}, folder)
                explained += 1
        finally:
            left_over = len(faults) - explained
            run = amend(
                folder, lambda now: replace(with_saved_causes(now, folder), unexplained=left_over)
            )
    return run


@contextmanager
def _reopened(
    run: Run, folder: Path, config: Config, show: Callable[..., None]
) -> Iterator[tuple[Inputs, Prepared, ForkServers]]:
    """Prepare the run's stacks and suites again, in a scratch folder."""
    scratch = folder / FOLDER / ".work"
    request = replace(run.request, backend=run.stack.backend, size=run.size, site="")
    with closing(Journal(scratch)) as journal, closing(ForkServers()) as servers:
        try:
            for left in filter(Path.is_dir, scratch.iterdir()):  # by one that was killed
                shutil.rmtree(left)
            hide_from_pytest(scratch)
            with scratch_folders(config, scratch):
                inputs, prepared = _prepare(read_inputs(config, request), journal, show)
                if changes := stack_changes(run.stack, prepared.candidate.fingerprint):
                    raise InputError(
                        f"This is not the stack that run {run.id} had ({'; '.join(changes[:3])}). "
                        "Explain it where it ran, or run it again here."
                    )
                yield inputs, prepared, servers
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _prepare(
    inputs: Inputs, journal: Journal, show: Callable[..., None]
) -> tuple[Inputs, Prepared]:
    """Prepare the run again, without its reference stack if that no longer starts."""
    try:
        return inputs, prepare(inputs, journal, Machine(), show)
    except StackError:
        if not inputs.request.against or inputs.request.install:
            raise
    inputs = replace(inputs, request=replace(inputs.request, against=""))
    return inputs, prepare(inputs, journal, Machine(), show)


def _explain_one(
    run: Run,
    folder: Path,
    fault: Faulty,
    inputs: Inputs,
    prepared: Prepared,
    servers: ForkServers,
    cures: list[Cure],
    seconds: float,
    show: Callable[..., None],
) -> Explanation:
    """`cures` holds those of the run's other faults, and gains this one's."""
    started, scratch, key = time.monotonic(), prepared.candidate.folder, digest(fault.id)[:8]
    if fault.id == exit_id(fault.suite) or fault.suite not in prepared.candidate.suites:
        return Explanation("It cannot be run by itself, so it was not explained.")
    if prepared.candidate.suites[fault.suite].settings.ranks:
        return Explanation("It starts a process on every device, so it was not explained.")
    backend, mask = backend_of(run.stack), {}
    if isinstance(fault, Case) and fault.device:
        mask = backend.mask_of(fault.device)

    def setting(context: WorkerContext) -> Setting:
        # A hit in JAX's cache would skip the compiler.
        context = context.for_trials(scratch)
        return Setting(context, mask=mask).with_variables({"JAX_ENABLE_COMPILATION_CACHE": "false"})

    def others() -> Iterator[tuple[str, Setting]]:
        for name, context in good_stacks(run, folder, inputs, prepared, fault):
            yield name, setting(context)

    def report(detail: str) -> None:
        show(f"explaining {fault.id}", detail)

    trials = Trials(fault.id, fault.suite, scratch / key, servers, report, started + seconds)
    stem = re.sub(r"\W+", "_", fault.id.rpartition("::")[2], flags=re.A).strip("_")[:50]
    files = Path(FOLDER, f"{stem}_{key}")
    inquiry = Inquiry(trials, setting(prepared.candidate), others, list(cures), files, folder)
    suite = prepared.candidate.suites[fault.suite]
    changed = isinstance(fault, Case) and bool(fault.oracle)
    inquiry.hides_data = bool(suite.app or changed) and not inputs.config.explain.user_data
    try:
        if changed:
            _explain_change(inquiry, fault.id, folder, inputs, prepared)
        elif isinstance(fault, Case):
            explain_failure(inquiry, fault)
        else:
            explain_slowdown(inquiry, fault, inputs.config.gate.cores)
    except OutOfTimeError:
        inquiry.evidence.append(
            f"Its {seconds:.0f} s ran out, after {count(trials.count, 'trial')}."
        )
        inquiry.out_of_time = True
    finally:
        shutil.rmtree(scratch / key, ignore_errors=True)
    cures += [cure for cure in inquiry.cures if cure.flags not in [c.flags for c in cures]]
    return inquiry.conclude(time.monotonic() - started)


def _explain_change(
    inquiry: Inquiry, case: str, folder: Path, inputs: Inputs, prepared: Prepared
) -> None:
    """Explain changed results from the programs that the run saved, and the oracle that it had."""
    from harness.apps.observation import Observation  # NumPy is slow to import
    from harness.apps.oracle import Oracle, oracle_in
    from harness.diagnose.explain.changes import explain_change

    saved, baseline = outputs_folder(folder, case), prepared.criteria.gate.baseline

    def oracle_with(runner: CaseRunner | None) -> Oracle | None:
        if Observation(saved / "old").is_complete:
            return oracle_in(saved / "old", "the old stack", runner)
        if expected := baseline.results_of(case) if baseline else None:
            return baseline_oracle(expected, inputs.config, read_only=True, runner=runner)
        return None

    explain_change(inquiry, oracle_with, Observation(saved / "new"))
