"""`harness upgrade`."""

import argparse
from dataclasses import replace

from harness.cli import options
from harness.cli.stacks import python_at
from harness.config.loading import load_config
from harness.diagnose.explain.faults import explain_new_faults, with_explaining
from harness.report import terminal
from harness.results.run import EXIT_CODES
from harness.runner.time_limit import TimeLimit
from harness.stack.derived import config_for
from harness.util.files import shown
from harness.util.text import name_of
from harness.workflows.inputs import read_inputs
from harness.workflows.run import new_folder, start_run
from harness.workflows.upgrade import against_recorded_run, complete_upgrade

DEFAULT_TIER = "weekly"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "targets", nargs="*")
    options.add(parser, "--app", "--compile-for")
    parser.add_argument(
        "--from",
        dest="old",
        default="",
        metavar="OLD",
        help="a stack or a Python, a run from before the upgrade, or a folder of runs "
        "to take the last good one from (default: reports)",
    )
    new = options.stack("the new stack, or the path of its Python")
    parser.add_argument("--to", dest="stack", required=True, **new)
    options.add(parser, *options.SELECTION, "--install", "--commit", "--jobs", "--site", "--out")
    options.add(parser, "--budget", "--max-time")


def handle(arguments: argparse.Namespace) -> int:
    config, old = load_config(arguments.config), arguments.old.strip()
    if not (arguments.targets or arguments.apps):
        arguments.targets = [DEFAULT_TIER]
    out = arguments.out and arguments.out.absolute()
    live = name_of(old) in config.stacks or bool(old and python_at(old))
    against = old if live else ""
    request = options.request_of(arguments, config, against, role="upgrade", strict=True)
    if not live:
        seed_given, known = arguments.seed is not None, config_for(config, request)
        request = against_recorded_run(request, known, old, out, seed_given=seed_given)
    inputs = with_explaining(read_inputs(config, request), True)
    # An undecided upgrade costs more than the time to settle it.
    if not inputs.plan.tiers and request.budget is None:
        budget = config.tiers[DEFAULT_TIER].budget or config.gate.budget
        inputs = replace(inputs, request=replace(inputs.request, budget=budget))
    folder = out or new_folder(inputs, "upgrade")
    limit = TimeLimit.from_now(inputs.request.max_time)
    run = complete_upgrade(start_run(inputs, folder), folder, limit)
    run = run if run.request.site else explain_new_faults(run, folder, limit=limit)
    options.show(terminal.summary(run, shown(folder)))
    return EXIT_CODES[run.verdict]
