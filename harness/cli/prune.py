"""`harness prune`."""

import argparse
from collections.abc import Iterator

from harness.cli import options
from harness.config.loading import load_config
from harness.config.settings import Config
from harness.results.folder import RESULTS
from harness.util.errors import InputError
from harness.util.files import shown
from harness.util.formatting import count
from harness.workflows.inputs import in_pull_request
from harness.workflows.prune import RUN_DAYS, STACK_DAYS, plan_pruning, prune_stacks, remove


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    purpose = "the folder of runs and wheels, searched at any depth (default: reports)"
    add("folder", nargs="?", **options.path("DIR", purpose))
    options.add(parser, "--config")
    age = f"how long to keep a run (default {RUN_DAYS})"
    add("--days", default=RUN_DAYS, **options.number(1, 36_500, age))
    add("--dry-run", action="store_true", help="list what would go, and remove nothing")


def handle(arguments: argparse.Namespace) -> int:
    config, dry_run = load_config(arguments.config), arguments.dry_run
    refuse_in_pull_request(dry_run=dry_run)
    top = (arguments.folder or config.reports).absolute()
    if not top.is_dir():
        raise InputError(f"{shown(top)} is no folder. Name the folder that holds the runs.")
    if (top / RESULTS).exists():
        raise InputError(f"{shown(top)} is one run. Name the folder that holds the runs.")
    plan = plan_pruning(top, config, arguments.days)
    if not dry_run:
        remove(plan)
    options.show(
        [
            *(f"Left {shown(folder, top)}: {why}." for folder, why in plan.spared.items()),
            *(f"  {shown(folder, top)}" for folder in (*plan.runs, *plan.wheels)),
            f"{'Would remove' if dry_run else 'Removed'} {count(len(plan.runs), 'run')} and "
            f"the wheels of {count(len(plan.wheels), 'build')} from {shown(top)}",
        ]
    )
    options.show(pruned_stacks(config, STACK_DAYS, dry_run=dry_run))
    return 0


def refuse_in_pull_request(*, dry_run: bool) -> None:
    if in_pull_request() and not dry_run:
        raise InputError("A pull request only reads the store. Prune it from a branch's build.")


def pruned_stacks(config: Config, days: int, *, dry_run: bool) -> Iterator[str]:
    """Prune the store of kept stacks, and say what went."""
    pruned = prune_stacks(config, days, dry_run=dry_run)
    yield from (f"  {digest}, unused for {age:.0f} days" for digest, age in pruned.trees.items())
    yield (
        f"{'Would remove' if dry_run else 'Removed'} {count(len(pruned.trees), 'folder')} "
        f"({pruned.size / 2**20:,.0f} MiB) from {shown(config.store)}"
    )
