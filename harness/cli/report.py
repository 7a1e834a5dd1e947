"""`harness report`."""

import argparse
from pathlib import Path

from harness.cli import options
from harness.config.loading import load_config
from harness.history.store import ANY_PURPOSE, History, Query
from harness.results.run import folder_of, load_run
from harness.util.errors import InputError
from harness.util.files import shown
from harness.workflows.publish import republish


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "run", nargs="?", help="a run's folder (default: the newest)")
    options.add(parser, "--config")


def handle(arguments: argparse.Namespace) -> int:
    path = arguments.run or _newest(load_config(arguments.config).reports)
    load_run(path)  # to refuse a wrong path before a lock is made there
    run, written = republish(folder_of(path))
    options.show([f"{run.id}: {run.verdict}", *(f"  {shown(file)}" for file in written)])
    return 0


def _newest(reports: Path) -> Path:
    if runs := History(reports).find(Query(purposes=ANY_PURPOSE)):
        return runs[0].folder
    raise InputError(f"{shown(reports)} holds no run. Name one, or start one with `harness run`.")
