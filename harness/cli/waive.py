"""`harness waive`."""

import argparse
from dataclasses import replace

from harness.cli import options
from harness.report import facts
from harness.results.run import DECISIONS, Waiver, folder_of, load_run
from harness.util.credentials import scrub
from harness.util.errors import InputError
from harness.util.files import shown
from harness.util.times import now
from harness.workflows.publish import amend

MAX_TEXT = 2000


def _text(given: str) -> str:
    if not (text := " ".join(given.split())).strip(" .") or len(text) > MAX_TEXT:
        raise argparse.ArgumentTypeError(f"must be 1 to {MAX_TEXT:,} characters that say something")
    return scrub(text)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "run", "--config")
    add = parser.add_argument
    add("--by", required=True, type=_text, metavar="NAME", help="who answers for it")
    add("--reason", required=True, type=_text, metavar="TEXT", help="why it may go ahead")


def handle(arguments: argparse.Namespace) -> int:
    run, folder = load_run(arguments.run), folder_of(arguments.run)
    if not run.upgrade:
        raise InputError(f"Run {run.id} has no sign-off. Name a finished `harness upgrade`.")
    if run.verdict == "pass":
        raise InputError(f"Upgrade {run.id} was accepted, so there is nothing to waive.")
    waiver = Waiver(arguments.by, arguments.reason, now())
    run = amend(folder, lambda latest: replace(latest, waiver=waiver))
    ending = (
        f"Its answer stays {DECISIONS[run.verdict]}. The sign-off is {shown(folder)}/sign-off.md"
    )
    options.show([facts.waiver(run), ending])
    return 0
