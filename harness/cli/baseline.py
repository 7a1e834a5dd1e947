"""`harness baseline`: writes and lists baselines, and prunes their kept stacks."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from harness.cli import options
from harness.cli.prune import pruned_stacks, refuse_in_pull_request
from harness.config.loading import load_config
from harness.config.settings import Config
from harness.gate.baseline import Baseline, all_baselines, hardware_path, load_baseline
from harness.gate.past import one_sitting
from harness.gate.resolution import sample_spread, stored_margin
from harness.gate.statistics import typical
from harness.history.lost_tests import accept_losses, accepted_path, passed_path
from harness.kept.location import store_holding, store_of
from harness.report import facts
from harness.report.terminal import opening, table
from harness.results.run import FAILING_OR_FLAKY, Run, Sample, load_run
from harness.runner.journal import read_state
from harness.shared.apps import PREFIX, is_ungated
from harness.shared.signature import headline
from harness.util.files import shown
from harness.util.formatting import change, count, duration
from harness.workflows.baseline import (
    BaselineChange,
    accept_passes,
    accept_timings,
    check_acceptable,
    record_passes,
    record_timings,
    time_benchmarks,
    with_own_tests,
)
from harness.workflows.inputs import Inputs, read_inputs
from harness.workflows.prune import STACK_DAYS
from harness.workflows.readiness import driver_readiness


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    record = actions.add_parser("record", help="time the targets' benchmarks and store them")
    options.add(record, "targets", nargs="*")
    options.add(
        record, "--app", "--compile-for", *options.SELECTION, "--stack", "--install", "--commit"
    )
    options.add(record, "--site", "--processes")
    record.add_argument("--reason", default="", metavar="TEXT", help="stored with the timings")
    record.set_defaults(handler=handle_record)
    accept = actions.add_parser("accept", help="hold later runs to this one")
    options.add(accept, "run", "--config")
    accept.add_argument("--reason", required=True, metavar="TEXT", help="stored with the change")
    only = "move only the timings, or only the lists of tests that pass and that were lost"
    accept.add_argument("--only", **options.choice(["timings", "tests"], only))
    accept.set_defaults(handler=handle_accept)
    show = actions.add_parser("show", help="list the stored baselines")
    options.add(show, "--config")
    show.set_defaults(handler=handle_show)
    prune = actions.add_parser("prune", help="remove kept stacks that no run uses any more")
    options.add(prune, "--config")
    unused = f"how long one must have gone unused (default {STACK_DAYS})"
    prune.add_argument("--days", default=STACK_DAYS, **options.number(0, 36_500, unused))
    prune.add_argument("--dry-run", action="store_true", help="list them, and remove nothing")
    prune.set_defaults(handler=handle_prune)


def handle_record(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    request = options.request_of(arguments, config, benchmarks_only=True, reason=arguments.reason)
    inputs = with_own_tests(read_inputs(config, request))
    run, folder = time_benchmarks(inputs, arguments.processes or config.gate.processes)
    return finish_recording(run, folder, inputs)


def finish_recording(run: Run, folder: Path, inputs: Inputs) -> int:
    """Store the timings of a run of `baseline record`, if it has ended. Returns the exit code."""
    if run.stopped:
        resume = f"To go on: harness run --resume {shown(folder)}"
        options.show([run.stopped, "The baseline was not changed.", resume])
        return 3
    moved, config = record_timings(run, inputs), inputs.config
    good = moved.stored.values()
    rows = [(*_timing(b.samples, b.weights), change(b.ratio), b.id) for b in good]
    tests = {
        c.id
        for c in read_state(folder)[0].cases.values()
        if c.kind in ("test", "exclusive", "isolated") and not c.suite.startswith(PREFIX)
    } | {*moved.results}
    left_out = [case for case in run.cases if case.id not in moved.stored and case.id not in tests]
    listed = _listed(record_passes(run, config, folder), run, config)
    options.show(
        [
            *opening(run),
            f"Recorded {count(len(good), 'benchmark')} in {shown(moved.path)}"
            if good
            else "No benchmark was timed.",
            *table([("time", "spread", "n", "moved", "id"), *rows]),
            *listed,
            *_later_runs(moved, config),
            *(f"Dropped {name}: it no longer runs." for name in moved.dropped),
            *(
                f"Left out {case.id} ({case.outcome}): "
                f"{headline(case.message) or 'it timed nothing'}"
                + (f"\n  log: {shown(folder / case.log)}" if case.log else "")
                for case in left_out
            ),
            *(f"Left out {s.name}: {s.unavailable}" for s in run.suites if s.unavailable),
        ]
    )
    outcomes = {case.outcome for case in left_out}
    if outcomes & FAILING_OR_FLAKY:
        return 1
    return (
        3
        if "not-run" in outcomes
        or moved.keeping_failed
        or not (good or moved.dropped or moved.results or (listed and not left_out))
        else 0
    )


def _listed(passes: int, run: Run, config: Config) -> list[str]:
    file = shown(passed_path(hardware_path(config, run.stack)))
    return [f"Listed {count(passes, 'passing test')} in {file}"] if passes else []


def _later_runs(moved: BaselineChange, config: Config) -> Iterator[str]:
    """What later runs will be compared with, and which stored timings cannot decide alone."""
    if moved.kept and moved.stored:
        yield f"The stack is kept in {shown(config.store)}. Later runs are paired with it."
    if moved.results:
        yield f"Later runs must also give the results of {count(len(moved.results), 'case')}."
    yield from (problem.why for problem in moved.not_kept)
    if moved.keeping_failed:
        yield "Put that right and record again, or set `keep_stack = false` under [gate]."
    for b in moved.stored.values():
        margin = stored_margin(one_sitting(b.samples, b.weights), len(moved.stored))
        is_kept = moved.kept and b.suite in moved.kept.suites
        if margin > b.threshold and not (is_kept or is_ungated(b.id)):
            busy = (
                b.weights and b.samples[0].cores == 1 and sum(not s.controls for s in b.samples) > 2
            )
            yield (
                f"The timings of {b.id} resolve only {margin:.0%}, where {b.threshold * 100:g}% "
                f"is allowed{', since other processes took its core' if busy else ''}, so it "
                "will seldom pass. Keep the stack, or record on a quieter machine."
            )
    if moved.stored and (baseline := load_baseline(moved.path)):
        yield from driver_readiness(config, baseline)


def handle_accept(arguments: argparse.Namespace) -> int:
    config, run = load_config(arguments.config), load_run(arguments.run)
    return accept_run(run, config, arguments.reason, arguments.only)


def accept_run(run: Run, config: Config, reason: str, only: str | None = None) -> int:
    """Accept the run's timings and lost tests, or `only` one of those. Returns the exit code."""
    check_acceptable(run, config, reason)
    path = hardware_path(config, run.stack)
    timings = only != "tests"
    lines, left_out, whole = (
        _accept_timings(run, config, reason.strip()) if timings else ([], [], True)
    )
    if only != "timings" and run.lost:
        accept_losses(accepted_path(path), run, reason.strip())
        lost = count(len(run.lost), "test")
        lines.append(f"Accepted the loss of {lost} in {shown(accepted_path(path))}")
    if only != "timings":
        lines += _listed(accept_passes(run, config), run, config)
    heading = f"{run.id} ({facts.verdict(run)}): {facts.describe_stack(run.stack)}"
    options.show([heading, *(lines or ["It has nothing to accept."]), *left_out])
    return 0 if lines and whole else 3


def _accept_timings(run: Run, config: Config, reason: str) -> tuple[list[str], list[str], bool]:
    """Move the baseline. Returns what moved, what was left out, and whether all went well."""
    moved = accept_timings(run, config, reason)
    good, rows = moved.stored, []
    for benchmark in run.benchmarks:
        if benchmark.id in good:
            seconds, _, processes = _timing(good[benchmark.id].samples, [])
            rows.append((seconds, processes, change(benchmark.ratio), benchmark.id))
    lines = [f"Moved {count(len(rows), 'benchmark')} in {shown(moved.path)}"] if rows else []
    lines += table([("time", "n", "moved", "id"), *rows])
    if few := sum(len(b.samples) < config.gate.processes for b in good.values()):
        lines.append(
            f"{count(few, 'benchmark')} had under {config.gate.processes} processes, which widens "
            "every later interval. `harness baseline record` takes more."
        )
    lines += _later_runs(moved, config)
    lines += [f"Dropped {name}: it no longer runs." for name in moved.dropped]
    unusable = sorted({b.id for b in run.benchmarks} - good.keys() - set(moved.dropped))
    left_out = [f"Left out {name}: it gave no timing that can be trusted." for name in unusable]
    return lines, left_out, not (left_out or moved.keeping_failed)


def handle_show(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    lines = []
    for path, baseline in all_baselines(config).items():
        lines += [shown(path), *_describe(baseline, config)]
        lines += [f"  {line}" for line in driver_readiness(config, baseline)]
    options.show(lines or [f"{shown(config.baselines)} has none. Use `harness baseline record`."])
    return 0


def handle_prune(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    refuse_in_pull_request(dry_run=arguments.dry_run)
    options.show(pruned_stacks(config, arguments.days, dry_run=arguments.dry_run))
    return 0


def _describe(baseline: Baseline, config: Config) -> Iterator[str]:
    for key, recording in baseline.recordings.items():
        reason = f": {recording.reason}" if recording.reason else ""
        yield f"  Recorded {recording.date[:10]}{reason}"
        yield f"  {facts.describe_stack(recording.stack)}"
        if recording.kept:
            store = store_holding(config, store_of(config), recording.kept, may_write=False)
            there = all(store.path(digest).is_dir() for digest in recording.kept.digests)
            yield f"  Its stack is {'kept in' if there else 'missing from'} {shown(store.folder)}"
        rows = [
            (*_timing(reference.samples, reference.weights), name)
            for name, reference in baseline.benchmarks.items()
            if reference.recording == key
        ]
        yield from table([("time", "spread", "n", "id"), *rows], indent="    ")


def _timing(samples: list[Sample], weights: list[float]) -> tuple[str, str, str]:
    """Table cells: the typical time, the spread between processes, and their number."""
    seconds = [sample.seconds for sample in samples]
    return (
        duration(typical(seconds)),
        f"{sample_spread(one_sitting(samples, weights)):.1%}",
        str(len(seconds)),
    )
