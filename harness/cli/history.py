"""`harness history`."""

import argparse
import functools
import sys
from datetime import date

from harness.cli import options
from harness.config.loading import load_config
from harness.history.archive import read_archive
from harness.history.store import History, Query
from harness.history.tables import history_tables
from harness.report.history import history_lines
from harness.report.history_page import write_history
from harness.report.history_status import status_lines, status_of
from harness.report.progress import progress
from harness.results.folder import RESULTS
from harness.util.errors import InputError, suggest
from harness.util.files import shown


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", **options.path("DIR", "the folder of runs (default: reports)"))
    options.add(parser, "--config")
    add("--backend", **options.backend("only this one's runs"))
    add("--over", **options.backend("the backend that speed-ups are over"))
    add("--since", type=_day, metavar="YYYY-MM-DD", help="only runs from this day")
    add("-k", dest="text", default="", metavar="TEXT", help="only ids that hold this text")
    options.add(parser, "--out", help="for the page and CSV files (default: DIR/history)")


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a day like 2026-01-31, not '{text}'") from None


def handle(arguments: argparse.Namespace) -> int:
    reports = (arguments.folder or load_config(arguments.config).reports).absolute()
    if (reports / RESULTS).exists():
        raise InputError(f"{shown(reports)} is one run. Name the folder that holds the runs.")
    if arguments.backend and arguments.over:
        raise InputError("--over needs two backends' runs. Leave --backend out.")
    text, over = arguments.text.strip(), arguments.over or ""
    query = Query(arguments.backend or "", since=arguments.since or "")
    with progress(sys.stderr, plain=False) as show:
        archive = read_archive(reports, query, text, functools.partial(show, "reading runs"))
    if not archive.summaries:
        options.show(archive.damaged)
        narrowed = " that match" if arguments.backend or arguments.since else ""
        found = {past.head.stack.backend for past in History(reports).find(Query())}
        if found and arguments.backend and arguments.backend not in found:
            raise InputError(
                f"No run is on {arguments.backend}. {suggest(arguments.backend, found)}"
            )
        raise InputError(
            f"{shown(reports)} holds no finished runs{narrowed}, other than pull requests and "
            "upgrades. Name the folder that holds the runs, or get some: `harness jenkins pull`."
        )
    if over and all(run.past.head.stack.backend != over for run in archive.summaries):
        raise InputError(f"No run is on {over}. Give --over a backend that has runs.")
    history = history_tables(archive, text, over)
    out = arguments.out or reports / "history"
    status = status_of(archive, history_tables(archive, "", over) if text else history)
    page = write_history(history, status, archive.damaged, out)
    lines = [*status_lines(status), *history_lines(history), *archive.damaged]
    options.show([*lines, f"The page is {shown(page)}, and the CSV files are beside it."])
    return 0
