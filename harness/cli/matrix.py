"""`harness matrix`."""

import argparse
from dataclasses import replace
from pathlib import Path

from harness.analysis.matrix import Matrix, matrix_of
from harness.cli import options
from harness.config.loading import load_config
from harness.config.settings import Config
from harness.history.store import History, PastRun, Query, stamp_of
from harness.report.matrix import matrix_lines, write_matrix
from harness.results.run import folder_of
from harness.results.unfinished import load_finished_or_killed
from harness.util.errors import InputError
from harness.util.files import shown

MAX_RUNS = 12
"""How many of a backend's runs are read. They must reach back past one weekly run."""


def configure(parser: argparse.ArgumentParser) -> None:
    runs = "a run for each backend (default: the newest of each)"
    parser.add_argument("runs", nargs="*", **options.path("RUN", runs))
    options.add(parser, "--config")
    options.add(parser, "--out", help="for the page and the CSV file (default: reports/matrix)")


def handle(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    newest = list(map(_given, arguments.runs))
    store = History.of(config)
    if not (newest := newest or _latest(store, Query(killed_too=True))):
        raise InputError(f"{shown(config.reports)} holds no run. Try `harness run ops features`.")
    matrices = [_matrix(past, config) for past in newest]
    page = write_matrix(matrices, arguments.out or config.reports / "matrix")
    ending = f"The page is {shown(page)}, and matrix.csv is beside it."
    options.show([*matrix_lines(matrices), *store.damaged.values(), ending])
    return 0


def _given(path: Path) -> PastRun:
    run, folder = load_finished_or_killed(folder_of(path)), folder_of(path)
    return PastRun(folder, stamp_of(run, folder), run)


def _latest(store: History, query: Query) -> list[PastRun]:
    """For each backend, its newest run that had tests."""
    found: dict[str, PastRun] = {}
    for past in store.find(query):
        if past.head.stack.hardware and not past.head.request.benchmarks_only:
            found.setdefault(past.head.stack.backend, past)
    return [found[name] for name in sorted(found)]


def _matrix(newest: PastRun, config: Config) -> Matrix:
    stack, request = newest.head.stack, newest.head.request
    store = History.of(replace(request, reports=str(config.reports)), newest.folder)
    query = Query(stack.backend, stack.hardware, stack.name, before=newest.stamp, killed_too=True)
    runs = store.load([newest, *store.find(query)[: MAX_RUNS - 1]])
    return matrix_of(stack, (run for _, run in runs))
