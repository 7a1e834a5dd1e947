"""`harness baseline`: the only command that writes or lists baselines."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import stdev

from harness import launch
from harness.cli import baseline_accept, options
from harness.cli.baseline_accept import is_gone, usable
from harness.config import load_config
from harness.files import shown
from harness.gate.baseline import (
    Baseline,
    Recording,
    baseline_path,
    load_baseline,
    update_baseline,
)
from harness.gate.statistics import typical
from harness.report.terminal import describe_stack, opening, table
from harness.results import FAILING, Sample
from harness.runner.measuring import Quota
from harness.runner.record import in_scope
from harness.runner.session import Session
from harness.signature import headline
from harness.words import change, count, duration


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    record = actions.add_parser("record", help="time the targets' benchmarks and store them")
    options.add_targets(record)
    options.add_stack(record)
    options.add_selection(record)
    options.add_install(record)
    options.add_site(record)
    options.add_processes(record, "samples of each benchmark")
    record.add_argument("--reason", default="", metavar="TEXT", help="kept with the timings")
    record.set_defaults(handler=handle_record)
    baseline_accept.configure(actions.add_parser("accept", help="hold later runs to this one"))
    show = actions.add_parser("show", help="list the stored baselines")
    options.add_config(show)
    show.set_defaults(handler=handle_show)


def handle_record(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    session = Session(config, options.request_of(arguments, config, benchmarks_only=True))
    folder = launch.new_folder(session, "baseline")
    run = launch.start(session, folder, Quota(arguments.processes or config.gate.processes))
    if run.stopped:
        options.show([run.stopped, "The baseline was not changed."])
        return 3
    recorded = usable(run)
    good = list(recorded.values())
    path = baseline_path(config, run.stack)
    dropped = update_baseline(
        path,
        run.id,
        Recording(run.started, arguments.reason, replace(run.stack, host="")),
        good,
        lambda name: in_scope(name, session) and is_gone(name, run),
    )
    rows = [(*_timing(b.samples), change(b.ratio), b.id) for b in good]
    left_out = [case for case in run.cases if case.id not in recorded]
    options.show(
        [
            *opening(run),
            f"Recorded {count(len(good), 'benchmark')} in {shown(path)}"
            if good
            else "No benchmark was timed, so nothing was recorded.",
            *table([("time", "spread", "n", "moved", "id"), *rows]),
            *(f"Dropped {name}: it no longer runs." for name in dropped),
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
    if outcomes & {*FAILING, "flaky"}:
        return 1
    return 3 if "not-run" in outcomes or not (good or dropped) else 0


def handle_show(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    lines = []
    for path in sorted(config.baselines.glob("*.json")):
        if baseline := load_baseline(path):
            lines += [shown(path), *_describe(baseline)]
    options.show(lines or [f"{shown(config.baselines)} has none. Use `harness baseline record`."])
    return 0


def _describe(baseline: Baseline) -> Iterator[str]:
    for key, recording in baseline.recordings.items():
        reason = f": {recording.reason}" if recording.reason else ""
        yield f"  Recorded {recording.date[:10]}{reason}"
        yield f"  {describe_stack(recording.stack)}"
        rows = [
            (*_timing(reference.samples), name)
            for name, reference in baseline.benchmarks.items()
            if reference.recording == key
        ]
        yield from table([("time", "spread", "n", "id"), *rows], indent="    ")


def _timing(samples: list[Sample]) -> tuple[str, str, str]:
    seconds = [sample.seconds for sample in samples]
    return duration(typical(seconds)), f"{stdev(map(math.log, seconds)):.1%}", str(len(seconds))
