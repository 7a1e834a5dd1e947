"""`harness known`."""

import argparse
import functools

from harness.analysis import known_edit
from harness.analysis.known import check_backend_name
from harness.cli import options
from harness.config.loading import load_config
from harness.results.run import load_run
from harness.util.files import shown
from harness.util.formatting import count
from harness.util.text import first_lines

_truncated = functools.partial(first_lines, limit=30, more="  ... and {} more")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    add = actions.add_parser("add", help="list a run's failures as known, grouped by error")
    add.add_argument("--reason", default="", metavar="TEXT", help="why they are accepted")
    add.add_argument("--ticket", default="", metavar="KEY", help="the ticket that tracks them")
    add.set_defaults(handler=handle_add)
    prune = actions.add_parser("prune", help="drop the known failures that passed in a run")
    prune.set_defaults(handler=handle_prune)
    for action in (add, prune):
        options.add(action, "run", "--config")


def handle_add(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    file, run = config.known_failures, load_run(arguments.run)
    check_backend_name(run.stack.backend, config, "An entry's backend")
    groups = known_edit.add(run, file, arguments.reason, arguments.ticket)
    if not groups:
        options.show(["The run has no failure that is not known already."])
        return 0
    failures = count(sum(group.count for group in groups), "failure")
    head = f"Added {failures} with {count(len(groups), 'error')} to {shown(file)}. Review it."
    options.show([head, *_truncated([f"{group.count:7,}  {group.error}" for group in groups])])
    return 0


def handle_prune(arguments: argparse.Namespace) -> int:
    file = load_config(arguments.config).known_failures
    dropped, staying = known_edit.prune(load_run(arguments.run), file)
    options.show(
        [
            f"Dropped {count(len(dropped), 'pattern')} from {shown(file)}.",
            *_truncated([f"  {pattern}" for pattern in dropped]),
            *_truncated([f"Left {line}." for line in staying]),
        ]
    )
    return 0
