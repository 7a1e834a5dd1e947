"""`harness list`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

from harness.cli import options
from harness.config.loading import load_config
from harness.report.progress import tell
from harness.report.terminal import table
from harness.runner.balance import Durations
from harness.shared.signature import headline
from harness.util.formatting import count, duration
from harness.workflows.inputs import read_inputs
from harness.workflows.listing import list_cases


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", *options.SELECTION, "--stack", "--install")


def handle(arguments: argparse.Namespace) -> int:
    """The ids go to stdout, so that they can be saved for `harness run @FILE`."""
    config = load_config(arguments.config)
    found = list_cases(read_inputs(config, options.request_of(arguments, config)))
    by_suite = defaultdict(list)
    for case in found.cases:
        if not case.attempts:
            by_suite[case.suite].append(case.id)
    if ids := [name for names in by_suite.values() for name in names]:
        options.show(ids)
    uncollected = [case.attempts[0] for case in found.cases if case.attempts]
    timed = sum(case.kind == "benchmark" for case in found.cases)
    tell(
        *(f"{a.id} {a.outcome} on import: {headline(a.message)}" for a in uncollected),
        *(f"Suite '{name}' is not available: {why}" for name, why in found.unavailable.items()),
        *_totals(by_suite, found.durations, found.stack.backend),
    )
    if timed:
        tell(f"The gate's own time for {count(timed, 'benchmark')} comes on top.")
    return 1 if any(a.failed for a in uncollected) else 3 if found.unavailable or not ids else 0


def _totals(by_suite: dict[str, list[str]], past: Durations, backend: str) -> Iterator[str]:
    def expected(ids: list[str]) -> str:
        return f"about {duration(max(round(past.of_tests(ids)), 1))}" if past.known else ""

    if len(by_suite) > 1:
        rows = [(name, count(len(ids), "case"), expected(ids)) for name, ids in by_suite.items()]
        yield from table([("", "", ""), *rows])[1:]
    ids = [name for names in by_suite.values() for name in names]
    time = f"{expected(ids)} on one device, by earlier runs" if past.known else ""
    yield f"{count(len(ids), 'case')} on {backend}; {time or 'no earlier run tells their time'}."
