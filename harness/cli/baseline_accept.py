"""`harness baseline accept`."""

import argparse
from dataclasses import replace
from pathlib import Path

from harness import launch
from harness.backends.changes import stack_changes
from harness.cli import options
from harness.config import Config, load_config
from harness.errors import InputError, StackError
from harness.files import shown
from harness.gate.baseline import MIN_PROCESSES, Recording, baseline_path, update_baseline
from harness.gate.statistics import typical
from harness.history.accepted import accept_losses, accepted_path, load_accepted
from harness.ids import within
from harness.report import facts
from harness.report.terminal import describe_stack, table
from harness.results import Benchmark, Run, load_run
from harness.runner.measuring import Quota
from harness.runner.session import Session
from harness.words import change, count, duration

PARTS = ("timings", "tests")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="kept with the change")
    parser.add_argument(
        "--only",
        type=options.one_of(PARTS),
        metavar="|".join(PARTS),
        help="move only the timings, or accept only the tests that were lost",
    )
    options.add_config(parser)
    parser.set_defaults(handler=handle)


def handle(arguments: argparse.Namespace) -> int:
    config, run, reason = load_config(arguments.config), load_run(arguments.run), arguments.reason
    if not reason.strip(" ."):
        raise InputError("--reason is empty. Say why the change is right: a reviewer will read it.")
    if run.stopped or not run.stack.hardware:
        raise InputError(f"{arguments.run} stopped early. Finish it with `harness run --resume`.")
    path = baseline_path(config, run.stack)
    load_accepted(accepted_path(path))  # if it is damaged, nothing is changed
    timings = arguments.only != "tests"
    lines, left_out = _accept_timings(run, config, reason.strip()) if timings else ([], [])
    if arguments.only != "timings" and run.lost:
        accept_losses(accepted_path(path), run, reason.strip())
        lost = count(len(run.lost), "test")
        lines.append(f"Accepted the loss of {lost} in {shown(accepted_path(path))}")
    heading = f"{run.id} ({facts.verdict(run)}): {describe_stack(run.stack)}"
    options.show([heading, *(lines or ["It has nothing to accept."]), *left_out])
    return 3 if left_out or not lines else 0


def _accept_timings(run: Run, config: Config, reason: str) -> tuple[list[str], list[str]]:
    timed = [benchmark for benchmark in run.benchmarks if benchmark.verdict != "missing"]
    good = usable(run)
    if lacking := [benchmark.id for benchmark in timed if benchmark.id not in good]:
        good |= usable(_measure(run, lacking, config))
    missing = {benchmark.id for benchmark in run.benchmarks if benchmark.verdict == "missing"}
    path = baseline_path(config, run.stack)
    recording = Recording(run.started, reason, replace(run.stack, host=""))
    dropped = update_baseline(
        path, run.id, recording, list(good.values()), lambda n: n in missing and is_gone(n, run)
    )
    rows = [
        (
            duration(typical([s.seconds for s in good[b.id].samples])),
            str(len(good[b.id].samples)),
            change(b.ratio),
            b.id,
        )
        for b in timed
        if b.id in good
    ]
    lines = [f"Moved {count(len(rows), 'benchmark')} in {shown(path)}"] if rows else []
    lines += table([("time", "n", "moved", "id"), *rows])
    if few := sum(len(b.samples) < config.gate.processes for b in good.values()):
        lines.append(
            f"{count(few, 'benchmark')} had under {config.gate.processes} processes, which widens "
            "every later interval. `harness baseline record` takes more."
        )
    lines += [f"Dropped {name}: it no longer runs." for name in dropped]
    kept = sorted({b.id for b in run.benchmarks} - good.keys() - set(dropped))
    return lines, [f"Left out {name}: it gave no timing that can be trusted." for name in kept]


def usable(run: Run) -> dict[str, Benchmark]:
    """The benchmarks whose timings may go into a baseline."""
    passed = {case.id for case in run.cases if case.outcome == "passed"}
    return {b.id: b for b in run.benchmarks if b.id in passed and len(b.samples) >= MIN_PROCESSES}


def _measure(run: Run, names: list[str], config: Config) -> Run:
    """A paired timing is no baseline: it was pinned, and has no control. Nor is one process."""
    request = replace(
        run.request,
        targets=names,
        backend=run.stack.backend,
        size=run.size,
        benchmarks_only=True,
        against="",
        keyword="",
        base="",
        role="",
        recorded="",
        config=str(config.file or ""),
        cwd=str(config.root),
    )
    session = Session(config, request, expected=run.stack)
    folder = launch.new_folder(session, "baseline")
    again = launch.start(session, folder, Quota(config.gate.processes))
    if again.stopped:
        raise StackError(f"{again.stopped} The baseline was not changed.")
    if changes := stack_changes(run.stack, again.stack):  # a job makes its own session
        raise StackError(f"The stack has changed ({changes[0]}), so the baseline was not.")
    return again


def is_gone(name: str, run: Run) -> bool:
    """A benchmark that is broken or skipped today, or whose file is, keeps its old timings."""
    around = [case for case in run.cases if within(name, case.id)]
    return all(case.outcome == "passed" for case in around)
