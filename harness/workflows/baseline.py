"""The two ways in which a baseline moves: recording new timings, and accepting a run's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.settings import Config
from harness.gate.baseline import (
    MIN_PROCESSES,
    Baseline,
    BaselineEntry,
    Recording,
    baseline_path,
    entry_of,
    hardware_path,
    update_baseline,
)
from harness.gate.past import recorded
from harness.gate.stored import StoredComparison
from harness.history.lost_tests import accepted_path, list_passes, load_accepted, passed_path
from harness.history.store import History, Query
from harness.kept.keeping import NOT_KEPT
from harness.results.changes import stack_changes
from harness.results.kept import KeptStack, NotKept
from harness.results.run import Benchmark, Run
from harness.shared.apps import case_id
from harness.shared.ids import file_of, within
from harness.util.errors import InputError, StackError
from harness.workflows.inputs import Inputs, read_inputs
from harness.workflows.record import would_have_found
from harness.workflows.run import new_folder, start_run

MAX_EARLIER_SITTINGS = 19


@dataclass(frozen=True)
class BaselineChange:
    path: Path
    stored: dict[str, Benchmark]
    dropped: list[str]
    """The benchmarks that no longer exist."""
    kept: KeptStack | None
    not_kept: list[NotKept]
    results: list[str]
    """The cases whose outputs later runs will be held to."""

    @property
    def keeping_failed(self) -> bool:
        return any(problem.failed for problem in self.not_kept)


def time_benchmarks(inputs: Inputs, processes: int) -> tuple[Run, Path]:
    """Time each benchmark in this many processes, and keep the stack. Also returns the folder."""
    folder = new_folder(inputs, "baseline")
    request = replace(inputs.request, recording=True, samples=processes)
    return start_run(replace(inputs, request=request), folder), folder


def record_timings(run: Run, inputs: Inputs) -> BaselineChange:
    """Store the timings of a run of `baseline record`."""
    reason = run.request.reason or ""

    def vanished(name: str, entry: BaselineEntry) -> bool:
        return would_have_found(run, inputs.plan, name, entry) and _is_gone(name, run)

    return _store(run, _usable(run), inputs.config, reason, vanished, run, run.not_kept)


def with_own_tests(inputs: Inputs) -> Inputs:
    """Let a recording run the project's own tests too, so as to list those that pass."""
    suites = inputs.plan.suites.values()
    own = [s.name for s in suites if not s.settings.outside and not s.is_bundled]
    return replace(inputs, request=replace(inputs.request, with_tests=own))


def record_passes(run: Run, config: Config, folder: Path) -> int:
    """List beside the baseline the tests that pass, and return their number.

    The project's own have just run. The others take hours, so their latest run is used.
    """
    own = run.request.with_tests
    others = [suite for suite in run.suites if suite.name not in own]
    scopes = [path for suite in others for path in suite.paths]
    history = History.of(run.request, folder)
    query = Query(run.stack.backend, stack_name=run.stack.name, same_stack=run.stack, covers=scopes)
    earlier = [whole for _, whole in history.load(history.find(query)[:1] if scopes else [])]
    views = [_of_suites(whole, [suite.name for suite in others]) for whole in earlier]
    views.append(_of_suites(replace(run, request=replace(run.request, benchmarks_only=False)), own))
    return sum(accept_passes(view, config) for view in views)


def _of_suites(run: Run, names: list[str]) -> Run:
    suites = [suite for suite in run.suites if suite.name in names]
    return replace(run, suites=suites, cases=[case for case in run.cases if case.suite in names])


def accept_passes(run: Run, config: Config) -> int:
    """List the run's passing tests, benchmarks aside, beside the baseline. Returns their number."""
    timed = {benchmark.id for benchmark in run.benchmarks}

    def is_listable(name: str) -> bool:
        return not (name in timed or run.searches.role(name))

    return list_passes(passed_path(hardware_path(config, run.stack)), run, is_listable)


def check_acceptable(run: Run, config: Config, reason: str) -> None:
    """Raise InputError, before anything is changed, unless the run may be accepted."""
    if not reason.strip(" ."):
        raise InputError("--reason is empty. Say why the change is right: a reviewer will read it.")
    if run.stopped or not run.stack.hardware:
        raise InputError(f"Run {run.id} stopped early. Finish it with `harness run --resume`.")
    load_accepted(accepted_path(hardware_path(config, run.stack)))  # in case it is damaged


def accept_timings(run: Run, config: Config, reason: str) -> BaselineChange:
    """Store any run's timings. Those that cannot serve as a baseline are measured again.

    Raises StackError if that fails, and InputError if this machine no longer has the run's stack.
    """
    missing = {benchmark.id for benchmark in run.benchmarks if benchmark.verdict == "missing"}
    usable, again, not_kept = _usable(run), None, []
    if lacking := [b.id for b in run.benchmarks if b.id not in missing and b.id not in usable]:
        # The kept source must hold every benchmark's files, so then all must run.
        names = [*lacking, *usable] if config.gate.keep_stack else lacking
        again = _measure_again(run, names, config, config.gate.processes)
    elif usable and config.gate.keep_stack:
        try:
            again = _measure_again(run, list(usable), config, 1)
        except (InputError, StackError):
            why = f"{NOT_KEPT}: this machine no longer has the run's stack and source."
            not_kept = [NotKept(why)]
    if again:
        for b in again.benchmarks:  # it has listed all that they read
            if b.id in usable and b.sources:
                usable[b.id] = replace(usable[b.id], sources=b.sources, suite=b.suite)
        usable, not_kept = _usable(again) | usable, again.not_kept

    def vanished(name: str, _: BaselineEntry) -> bool:
        return name in missing and _is_gone(name, run)

    return _store(run, usable, config, reason, vanished, again, not_kept)


def _store(
    run: Run,
    timed: dict[str, Benchmark],
    config: Config,
    reason: str,
    vanished: Callable[[str, BaselineEntry], bool],
    keeper: Run | None,
    not_kept: list[NotKept],
) -> BaselineChange:
    """Write `timed` to the baseline. `keeper` is the run that kept the stack, if any."""
    kept, results = (keeper.kept, keeper.expected) if keeper else (None, {})
    path = baseline_path(config, run.stack)
    recording = Recording(run.started, reason, replace(run.stack, host=""), kept, results)

    def entries(old: Baseline) -> dict[str, BaselineEntry]:
        found = {name: entry_of(benchmark, run) for name, benchmark in timed.items()}
        if run.request.recording:
            for name, entry in found.items():
                if _is_another_sitting(old, name, entry, recording, timed[name].threshold):
                    earlier = [sitting for sitting in old.sittings(name) if sitting.run != run.id]
                    found[name] = replace(entry, earlier=earlier[-MAX_EARLIER_SITTINGS:])
        return found

    dropped = update_baseline(path, run.id, recording, entries, vanished)
    return BaselineChange(path, timed, dropped, kept, not_kept, list(results))


def _is_another_sitting(
    old: Baseline, name: str, new: BaselineEntry, recording: Recording, threshold: float
) -> bool:
    """Whether the baseline has timed the same source on the same stack, and to the same effect."""
    if (entry := old.benchmarks.get(name)) is None:
        return False

    def subject(entry: BaselineEntry, kept: KeptStack | None) -> object:
        stack = kept and (sorted(kept.trees), kept.outside)
        return entry.sources, entry.size, entry.cores, entry.samples[0].method, stack

    before = old.recordings[entry.recording]
    if subject(entry, before.kept) != subject(new, recording.kept):
        return False
    past = recorded(replace(old, benchmarks={name: entry}), new.node)[name]
    change = StoredComparison(past, new.samples, 1).interval()
    moved = abs(change.estimate) > math.log1p(threshold) and not change.low <= 0 <= change.high
    return not (moved or stack_changes(before.stack, recording.stack))


def _usable(run: Run) -> dict[str, Benchmark]:
    """The benchmarks whose timings may go into a baseline."""
    unwell = {case.id for case in run.cases if case.outcome != "passed"}
    return {
        b.id: b
        for b in run.benchmarks
        if unwell.isdisjoint([b.id, case_id(b.suite)]) and len(b.samples) >= MIN_PROCESSES
    }


def _measure_again(run: Run, names: list[str], config: Config, processes: int) -> Run:
    """Time these afresh. A pair has no controls, and one process is too few."""
    request = replace(
        run.request,
        targets=names,
        backend=run.stack.backend,
        size=run.size,
        benchmarks_only=True,
        against="",
        against_install=[],
        keyword="",
        marker="",
        exit_first=False,
        base="",
        role="",
        recorded="",
        pull_request=False,
        explain=False,
        with_tests=[],
        reason=None,
        max_time=None,
        config=str(config.file or ""),
        cwd=str(config.root),
    )
    inputs = replace(read_inputs(config, request), expected=run.stack)
    again, _ = time_benchmarks(inputs, processes)
    if again.stopped:
        raise StackError(f"{again.stopped} The baseline was not changed.")
    now = {file: digest for b in again.benchmarks for file, digest in b.sources.items()}
    for file, digest in (item for b in run.benchmarks for item in b.sources.items()):
        if now.get(file, digest) != digest:
            raise InputError(
                f"{file} has changed since run {run.id}, which must be timed again. Undo the "
                "change, or use `harness baseline record`."
            )
    return again


def _is_gone(name: str, run: Run) -> bool:
    """Whether an untimed benchmark no longer exists, rather than being broken or skipped today."""
    around = [
        case for case in run.cases if within(name, case.id) or case.id == case_id(file_of(name))
    ]
    return all(case.outcome == "passed" for case in around)
