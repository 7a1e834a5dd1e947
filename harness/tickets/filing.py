"""Files a run in Jira, with whatever earlier runs left unsent; or a bisection's result."""

import functools
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.causes import digest
from harness.config.settings import JiraConfig
from harness.results.run import Run
from harness.results.ticket_links import load_links, save_links
from harness.tickets.client import Client
from harness.tickets.delivery import DeliveryReport, Sender
from harness.tickets.finder import TicketFinder
from harness.tickets.ledger import LOCK_SECONDS, NAME, Ledger, load_ledger, save_ledger
from harness.tickets.markup import Block, literal, wiki
from harness.tickets.offline import links_of
from harness.tickets.updates import EnteredRun, enter
from harness.util.errors import HarnessError, InputError
from harness.util.files import locked


@dataclass
class Filing:
    ledger: Ledger
    entered: EnteredRun
    report: DeliveryReport


def file_run(run: Run, folder: Path, jira: JiraConfig) -> Filing:
    """Enter the run in the ledger, and send all unsent updates. Jira's errors go in the report."""
    file, report = jira.ledger or folder.parent / NAME, DeliveryReport()
    # Held until the updates are sent, so that concurrent builds take turns.
    with locked(file, LOCK_SECONDS):
        ledger = load_ledger(file, jira)
        save = functools.partial(save_ledger, ledger, file)
        connection = _connect(ledger, jira, report)
        # The run is entered even if Jira is unreachable, so that the next call sends it.
        entered = enter(ledger, run, folder, jira)
        ledger.unlinked = list(dict.fromkeys([*ledger.unlinked, str(folder)]))
        save()
        if connection:
            Sender(*connection, jira, save, report).deliver(ledger)
        save_links(links_of(entered.causes), folder)
        _fill_in_links(ledger)
        save()
    return Filing(ledger, entered, report)


def preview_run(run: Run, folder: Path, jira: JiraConfig, *, online: bool) -> Filing:
    """Enter the run in a copy of the ledger. Jira is only read."""
    ledger, report = load_ledger(jira.ledger or folder.parent / NAME, jira), DeliveryReport()
    if online:
        _connect(ledger, jira, report)
    else:
        report.notes.append("JIRA_TOKEN is not set, so only the ledger was read.")
    return Filing(ledger, enter(ledger, run, folder, jira), report)


def _connect(
    ledger: Ledger, jira: JiraConfig, report: DeliveryReport
) -> tuple[Client, TicketFinder] | None:
    """Log in, and restore the ledger's missing entries. An error is reported, not raised."""
    try:
        client = Client(jira)
        ledger.site = client.site
        finder = TicketFinder(client, ledger)
        finder.rebuild()
    except HarnessError as error:
        report.errors.append(error)
        return None
    return client, finder


def _fill_in_links(ledger: Ledger) -> None:
    """Write the ticket keys that are now known into each waiting run's tickets.json."""
    for name in list(ledger.unlinked):
        try:
            links = load_links(Path(name))
            for link in links:
                if (entry := ledger.causes.get(link.cause)) and entry.issue:
                    link.key = entry.issue
                    link.url = f"{ledger.site or ledger.url}/browse/{entry.issue}"
            if links:
                save_links(links, Path(name))
        except InputError:
            links = []  # an old run's damaged folder must not hold up tickets for ever
        if all(link.key for link in links):
            ledger.unlinked.remove(name)


def comment_once(jira: JiraConfig, issue: str, text: str) -> None:
    """Comment, unless the ticket has this comment already. Raises Jira's errors."""
    client, mark = Client(jira), f"Harness reference {digest(text)}"
    if (ticket := client.ticket(issue)) is None:
        raise InputError(
            f"{jira.url} shows no {issue}, so the result was not added. Check --ticket."
        )
    if not any(mark in body for body in client.comments(ticket.key)):
        blocks = [Block("prose", "The harness has bisected this."), literal(text)]
        client.comment(ticket.key, f"{wiki(blocks)}\n\n{mark}")
