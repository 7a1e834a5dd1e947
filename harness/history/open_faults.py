"""The failures and regressions that still hold, with the cause, ticket and sign-off of each."""

import functools
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.history.archive import Archive, by_machine, is_recent
from harness.history.index import Fault, RunSummary
from harness.history.store import PastRun
from harness.results.run import FAILING, PASSING_TIMINGS
from harness.results.ticket_links import TicketLink, load_links
from harness.shared.signature import signature
from harness.util.errors import InputError

UPGRADES_READ = 10


@dataclass(frozen=True)
class OpenFault:
    """One slow benchmark, or the tests that fail in one way."""

    kind: Literal["failure", "regression", "slowdown"]
    """A slowdown is the regression of an advisory benchmark."""
    ids: list[str]
    latest: RunSummary
    first: RunSummary
    """The run in which it began."""

    @property
    def found(self) -> Fault:
        return self.latest.faults[self.ids[0]]


@dataclass(frozen=True)
class Leads:
    """Where more is known of a fault, each with the run whose folder has it."""

    cause: tuple[Fault, PastRun] | None
    ticket: tuple[TicketLink, PastRun] | None
    upgrade: PastRun | None
    """The latest upgrade that had the same fault."""


def open_failures(archive: Archive) -> list[OpenFault]:
    """The tests whose latest outcome is a failure, by error, with the largest group first."""
    tickets, groups = functools.cache(_tickets), defaultdict(list)
    for test in archive.tests:
        if test.now in FAILING:
            found, folder = test.latest.faults[test.id], test.latest.past.folder
            ticket = tickets(folder).get(test.id)
            key = folder, signature(found.text), found.cause, ticket.cause if ticket else ""
            groups[key].append((test.first_failing or test.latest, test))
    faults = []
    for members in sorted(groups.values(), key=len, reverse=True):
        members.sort(key=lambda member: (member[0].past.stamp, member[1].id))
        first, oldest = members[0]
        faults.append(OpenFault("failure", [test.id for _, test in members], oldest.latest, first))
    return faults


def open_regressions(archive: Archive) -> list[OpenFault]:
    """The benchmarks that are still timed, and have not passed since they regressed."""
    faults = []
    for runs in by_machine(archive.summaries).values():
        regressed_in, current = defaultdict[str, list[RunSummary]](list), set[str]()
        for run in runs:
            for timing in run.timings:
                if timing["verdict"] == "regression":
                    regressed_in[timing["id"]].append(run)
                elif timing["verdict"] in PASSING_TIMINGS:
                    regressed_in.pop(timing["id"], None)
            if is_recent(run.past, runs[-1].past):
                current.update(timing["id"] for timing in run.timings)
        for name in sorted(current & regressed_in.keys()):
            first, latest = regressed_in[name][0], regressed_in[name][-1]
            advisory = latest.faults[name].advisory
            faults.append(
                OpenFault("slowdown" if advisory else "regression", [name], latest, first)
            )
    return sorted(faults, key=lambda fault: -fault.found.ratio)


def leads(fault: OpenFault, archive: Archive) -> Leads:
    """A fault is explained, and may be filed, only when it is new. So its first run is read."""
    name, backend = fault.ids[0], fault.latest.past.head.stack.backend

    def had_it(run: RunSummary) -> bool:
        if (found := run.faults.get(name)) is None:
            return False
        if fault.kind == "failure":
            return not found.ratio and signature(found.text) == signature(fault.found.text)
        return bool(found.ratio)

    upgrades = [run for run in archive.upgrades if run.past.head.stack.backend == backend]
    upgrade = next(filter(had_it, upgrades[:UPGRADES_READ]), None)
    runs = [run for run in (fault.latest, fault.first, upgrade) if run and had_it(run)]
    causes = [(run.faults[name], run.past) for run in runs if run.faults[name].cause]
    tickets = [(link, run.past) for run in runs if (link := _tickets(run.past.folder).get(name))]
    ticket = max(tickets, key=lambda found: bool(found[0].key), default=None)
    return Leads(causes[0] if causes else None, ticket, upgrade.past if upgrade else None)


def _tickets(folder: Path) -> dict[str, TicketLink]:
    """A run's tickets by case id. A case's own comes before one that many causes share."""
    with suppress(InputError):  # the run's own page says that the file is damaged
        links = sorted(load_links(folder), key=lambda link: link.kind not in ("overflow", "driver"))
        return {name: link for link in links for name in link.cases}
    return {}
