"""`harness tickets`."""

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from harness.analysis.causes import is_machine_fault
from harness.cli import options
from harness.config.loading import load_config
from harness.results.run import folder_of, load_run
from harness.tickets.markup import Block, markdown, summary
from harness.tickets.offline import contents_of, write_tickets
from harness.util.credentials import scrub
from harness.util.errors import InputError, UnavailableError
from harness.util.files import shown
from harness.util.formatting import count
from harness.workflows.publish import rewrite_report

if TYPE_CHECKING:
    from harness.tickets.filing import Filing


def configure(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "run")
    parser.add_argument("--dry-run", action="store_true", help="list the tickets; change nothing")
    parser.add_argument("--bodies", action="store_true", help="with --dry-run, show their text too")
    options.add(parser, "--config")


def handle(arguments: argparse.Namespace) -> int:
    if arguments.bodies and not arguments.dry_run:
        raise InputError("--bodies shows what would be sent. Give --dry-run with it.")
    jira = load_config(arguments.config).jira
    run = load_run(arguments.run)
    folder = folder_of(arguments.run)
    if machine := sum(map(is_machine_fault, run.cases)):
        options.show([f"No ticket for {count(machine, 'case')} that the machine's disk failed."])
    if not jira.url:
        links = write_tickets(run, folder, jira, dry_run=arguments.dry_run)
        if not arguments.dry_run:
            rewrite_report(folder)
        verb = "Would write" if arguments.dry_run else "Wrote"
        lines = [f"  {shown(folder / link.file)}  {link.title}" for link in links]
        options.show([f"No Jira is configured. {verb} {count(len(links), 'ticket')}.", *lines])
        if arguments.bodies:
            options.show(_bodies((c.title, c.body) for c in contents_of(run, folder, jira)[1]))
        return 0
    from harness.tickets.filing import file_run, preview_run  # the client is slow to import

    if arguments.dry_run:
        filing = preview_run(run, folder, jira, online=bool(os.environ.get("JIRA_TOKEN")))
    else:
        filing = file_run(run, folder, jira)
        rewrite_report(folder)
    options.show(map(scrub, _lines(filing, arguments.dry_run)))
    if arguments.bodies:
        updates = ((e.issue, u) for e in filing.ledger.causes.values() for u in e.unsent)
        options.show(_bodies((u.title or issue, u.body) for issue, u in updates))
    _raise_errors(filing, arguments.dry_run)
    return 0


def _bodies(tickets: Iterable[tuple[str, list[Block]]]) -> Iterator[str]:
    for title, body in tickets:
        yield from ["", *scrub(markdown(title, body)).splitlines()]


def _lines(filing: "Filing", dry_run: bool) -> Iterator[str]:
    ledger, report = filing.ledger, filing.report
    titles = {cause.key: summary(cause.title) for cause in filing.entered.causes}
    yield f"{count(len(titles), 'ticket')} for this run in {ledger.project} at {ledger.url}."
    for key, entry in ledger.causes.items():
        done = report.done.get(key, [])
        if entry.unsent:
            fixed = entry.unsent[-1].state.fixed
            step = "create" if not entry.issue else "report as passed" if fixed else "update"
            done = [*done, f"would {step}" if dry_run else "not sent in full"]
        if done or key in titles:
            title = titles.get(key) or (entry.unsent[0].title if entry.unsent else "")
            yield f"  {entry.issue or '(new)'} {', '.join(done) or 'unchanged'}  {title}".rstrip()
    if filing.entered.late:
        yield "Note: A newer run was filed already, so this one can only add new causes."
    yield from (f"Note: {note}" for note in dict.fromkeys(report.notes))


def _raise_errors(filing: "Filing", dry_run: bool) -> None:
    """Raise the delivery's errors as one: InputError if any was, otherwise UnavailableError."""
    errors = filing.report.errors
    if not errors:
        return
    lines = list(dict.fromkeys(map(str, errors)))
    left = sum(bool(entry.unsent) for entry in filing.ledger.causes.values())
    if left and not dry_run:
        lines.append(f"The next `harness tickets` sends what is left for {count(left, 'ticket')}.")
    wrong = any(isinstance(error, InputError) for error in errors)
    raise (InputError if wrong else UnavailableError)("\n".join(lines))
