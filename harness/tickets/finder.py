"""Finds the tickets that Jira has already, by their labels."""

import re

from harness.tickets.client import Client
from harness.tickets.ledger import Ledger, LedgerEntry, unpack

# Deleted, moved and hidden issues leave gaps in a project's numbers.
MAX_GAP = 10
LOOK_BACK = 20

_CAUSE = re.compile(r"jax-cause-([0-9a-f]{16})")


def labels_for(project: str, key: str, kind: str) -> list[str]:
    return [_harness_label(project), f"jax-cause-{key}", f"jax-{kind}"]


def _harness_label(project: str) -> str:
    """The label of all our tickets. It names the project, so a moved ticket is still found."""
    return f"jax-harness-{project.lower()}"


class TicketFinder:
    def __init__(self, client: Client, ledger: Ledger) -> None:
        self._client, self._ledger = client, ledger
        self._issues: dict[str, str] = {}
        self._cache_valid = False

    def rebuild(self) -> None:
        """Add to the ledger the entries that are stored only on Jira's tickets."""
        for key, issue in self._all().items():
            if key not in self._ledger.causes and (
                entry := unpack(self._client.stored(issue), issue)
            ):
                self._ledger.causes[key] = entry

    def adopt(self, key: str, entry: LedgerEntry) -> None:
        """If Jira already has a ticket for this cause, link the entry to it and merge its state."""
        issue = self._all().get(key)
        if not issue or not self._client.ticket(issue):
            return
        if stored := unpack(self._client.stored(issue), issue):
            entry.told, entry.first = stored.told, stored.first
            if stored.latest > entry.latest:
                entry.latest, entry.waiting = stored.latest, stored.waiting
            else:
                # Cases that the lost ledger was waiting for have still to pass.
                if entry.waiting:
                    for place, owed in stored.waiting.items():
                        entry.waiting[place] = owed | entry.waiting.get(place, {})
        entry.issue, entry.unanswered = issue, 0.0

    def invalidate(self) -> None:
        """Search again next time, since a ticket may have been created meanwhile."""
        self._cache_valid = False

    def _all(self) -> dict[str, str]:
        """The issue key of each cause that has a ticket."""
        if not self._cache_valid:
            ours, issues = _harness_label(self._ledger.project), dict[str, str]()
            # In this order, so that an issue which is indexed meanwhile is in one or the other.
            recent = self._unindexed()
            for issue, labels in (self._client.labelled(ours) | recent).items():
                if ours in labels:
                    for label in labels:
                        if cause := _CAUSE.fullmatch(label):
                            issues.setdefault(cause[1], issue)  # a clone has the same labels
            self._issues, self._cache_valid = issues, True
        return self._issues

    def _unindexed(self) -> dict[str, list[str]]:
        """The newest issues' labels, read by consecutive keys because the search index lags."""
        project = self._ledger.project
        newest = self._client.newest()
        top = max((int(key.rpartition("-")[2]) for key in newest), default=0)
        found = {}
        number = max(top - LOOK_BACK, 0)
        while number < top + MAX_GAP:
            number += 1
            key = f"{project}-{number}"
            if key in newest:
                found[key] = newest[key]
            elif ticket := self._client.ticket(key):
                found[ticket.key] = ticket.labels
                top = max(top, number)
        return found
