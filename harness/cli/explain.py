"""`harness explain`."""

import argparse

from harness.cli import options
from harness.config.loading import load_config
from harness.diagnose.explain.faults import explain, named_faults, unfinished_faults
from harness.report import terminal
from harness.results.run import folder_of, load_run
from harness.util.files import shown
from harness.workflows.inputs import stored_inputs


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "run", "--config")
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="an id, a test's name or a path (default: all)"
    )
    parser.add_argument("--budget", **options.seconds("how long it may take (default 600)"))


def handle(arguments: argparse.Namespace) -> int:
    run, folder = load_run(arguments.run), folder_of(arguments.run)
    if arguments.cases:
        faults = named_faults(run, arguments.cases)
    else:
        faults = unfinished_faults(run, folder)
    if faults:
        given = arguments.config
        config = load_config(given) if given else stored_inputs(run.request).config
        budget = config.explain.budget if arguments.budget is None else arguments.budget
        run = explain(run, folder, faults, budget, config)
    lines = list(terminal.causes(run, shown(folder)))
    notes = [f"Note: {run.unexplained_note}"] if run.unexplained else []
    ending = f"What was tried is in {shown(folder)}/report.html"
    options.show(
        [*lines, *notes, ending] if lines or notes else [f"{run.id} has nothing to explain."]
    )
    return 0
