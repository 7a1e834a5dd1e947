"""`harness calibrate`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.cli import options
from harness.config.loading import load_config
from harness.gate import resolution
from harness.gate.past import one_sitting
from harness.gate.statistics import LOOKS
from harness.report.terminal import opening, table
from harness.results.run import FAILING, Benchmark, Run
from harness.shared.signature import headline
from harness.util.files import shown
from harness.util.formatting import duration
from harness.workflows.inputs import read_inputs
from harness.workflows.run import new_folder, start_run


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", *options.SELECTION, "--stack", "--processes")


def handle(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    request = options.request_of(arguments, config, benchmarks_only=True)
    inputs = read_inputs(config, replace(request, against=request.stack, use_baseline=False))
    processes = arguments.processes or config.gate.processes
    folder = new_folder(inputs, "calibrate")
    request = replace(inputs.request, samples=processes, pairs=processes)
    return show_calibration(start_run(replace(inputs, request=request), folder), folder)


def show_calibration(run: Run, folder: Path) -> int:
    """Print what a run of `calibrate` has found, and return the exit code."""
    processes = run.request.samples
    if run.stopped:
        options.show([run.stopped, f"To go on: harness run --resume {shown(folder)}"])
        return 3
    measured = [b for b in run.benchmarks if min(len(b.samples), len(b.pairs)) >= LOOKS[0]]
    names = {benchmark.id for benchmark in measured}
    left_out = [case for case in run.cases if case.id not in names]
    options.show(
        [
            *opening(run),
            *(_resolutions(measured, processes) if measured else ["No benchmark was timed."]),
            *resolution.machine_settings(),
            *(f"Left out {c.id} ({c.outcome}): {headline(c.message)}" for c in left_out),
            f"The timings are in {shown(folder)}",
        ]
    )
    return 1 if any(case.outcome in FAILING for case in left_out) else 0 if measured else 3


def _resolutions(benchmarks: list[Benchmark], processes: int) -> Iterator[str]:
    yield f"The smallest slowdown that {processes} processes, or {processes} pairs, can resolve:"
    rows: list[tuple[str, ...]] = [("stored", "paired", "allowed", "use", "time", "id")]
    for benchmark in benchmarks:
        past = one_sitting(benchmark.samples, benchmark.weights)
        stored = resolution.stored_resolution(past, len(benchmarks))
        paired = resolution.paired_resolution(benchmark.pairs, len(benchmarks))
        limit = benchmark.threshold
        use = "either" if stored <= limit else "pairs" if paired <= limit else "more pairs"
        figures = (f"{value:.1%}" for value in (stored, paired, limit))
        rows.append((*figures, use, duration(benchmark.seconds), benchmark.id))
    yield from table(rows)
    for benchmark in benchmarks:
        if sources := list(resolution.noise_sources(benchmark.samples, benchmark.pairs)):
            yield f"Noise in {benchmark.id}:"
            yield from (f"  {source}" for source in sources)
