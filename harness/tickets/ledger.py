"""The ledger: each cause's ticket and state, and the updates not yet sent to Jira.

Each ticket carries a copy of its entry as an issue property, from which a lost ledger is rebuilt.
"""

import base64
import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.config.settings import JiraConfig
from harness.results.ticket_links import CauseKind
from harness.tickets.markup import Block
from harness.util.errors import InputError
from harness.util.files import write_json
from harness.util.validation import check_format, load_stored, read_stored

FORMAT = 1
NAME = "jira-ledger.json"
# Another backend's build may be waiting on a slow Jira.
LOCK_SECONDS = 1800
MAX_PACKED = 30_000
MAX_MERGED = 80

Waiting = dict[str, dict[str, int]]


@dataclass
class CauseStatus:
    """The state of a cause after the run with this stamp (see `history.store.stamp_of`)."""

    stamp: str
    fixed: bool = False
    cases: int = 0
    digest: str = ""
    """A digest of the ids of its cases."""
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    threshold: float = 0.0


@dataclass
class Update:
    """One run's update to a ticket. It can be sent even after the run's folder is deleted."""

    state: CauseStatus
    body: list[Block]
    title: str = ""
    suite: str = ""
    attachment: str = ""
    script: str = ""


@dataclass
class LedgerEntry:
    backend: str
    kind: CauseKind
    first: str
    """The stamp of the run that first had it, and whose `jira.max_new` it counted against."""
    latest: str = ""
    """The stamp of the newest run with a result for any of its cases."""
    waiting: Waiting = field(default_factory=dict)
    """For each hardware and stack, how many more times each case must pass to count as fixed."""
    onset: list[Block] = field(default_factory=list)
    """What changed in the stack when it began. Later runs keep this as it is."""
    issue: str = ""
    told: CauseStatus | None = None
    """The state last reported on the ticket."""
    unsent: list[Update] = field(default_factory=list)
    unanswered: float = 0.0
    """The Unix time of a write that Jira has not answered and may still carry out, or 0."""
    step: str = ""
    """The kind of that write: create, comment, attach or move."""
    parent: str = ""
    """The key of the driver cause that this ticket has yet to be linked to."""
    merged: list[str] = field(default_factory=list)
    """The keys of other causes that are filed under this one, for good."""
    fault: str = ""
    switch: str = ""
    """The flag or pass that cures it."""
    explanation: list[Block] = field(default_factory=list)
    """The ticket's opening. Later runs that explain nothing keep this as it is."""
    related: str = ""
    """The key of a cause with the same cure, that this ticket has yet to be linked to."""


@dataclass(kw_only=True)
class Ledger:
    format: int = FORMAT
    url: str
    site: str = ""
    """Where links start, if not at `url`."""
    project: str
    latest: dict[str, str] = field(default_factory=dict)
    """For each backend and list of targets, the stamp of the newest run filed."""
    unlinked: list[str] = field(default_factory=list)
    """Run folders whose tickets.json still lacks a key."""
    causes: dict[str, LedgerEntry]


def load_ledger(file: Path, jira: JiraConfig) -> Ledger:
    """Read the ledger, or start one. Raises InputError if it is damaged or another project's."""
    if not os.path.lexists(file):
        return Ledger(url=jira.url, project=jira.project, causes={})
    fix = "Restore it, or delete it to have it rebuilt from Jira's labels."
    ledger = read_stored(Ledger, file, FORMAT, fix)
    # Until something is sent, a different address may just be a corrected typing mistake.
    used = any(entry.issue or entry.unanswered for entry in ledger.causes.values())
    if used and (ledger.url.lower(), ledger.project) != (jira.url.lower(), jira.project):
        raise InputError(
            f"{file} is the ledger of project {ledger.project} at {ledger.url}. Name another file "
            "in jira.ledger, or delete this one to have it rebuilt from Jira's labels."
        )
    ledger.url, ledger.project = jira.url, jira.project
    return ledger


def save_ledger(ledger: Ledger, file: Path) -> None:
    write_json(file, ledger, indent=None)


def pack(entry: LedgerEntry) -> dict[str, Any]:
    """The entry as an issue property, which holds 32,768 characters."""
    packed = base64.b64encode(zlib.compress(json.dumps(entry.waiting).encode(), 9)).decode()
    # If the cases do not fit, store none: with only some, a run could wrongly call it fixed.
    whole = len(packed) <= MAX_PACKED
    stored = {name: getattr(entry, name) for name in ("backend", "kind", "first", "latest")}
    stored |= {"merged": entry.merged[:MAX_MERGED], "fault": entry.fault[:300]}
    told = entry.told and vars(entry.told)
    return {"format": FORMAT, **stored, "told": told, "packed": packed if whole else ""}


def unpack(value: Any, issue: str) -> LedgerEntry | None:
    """The entry in a ticket's property, or None if there is none that can be read."""
    source = Path(f"The property of {issue}")
    if not isinstance(value, dict) or type(value.get("format")) is not int:
        return None
    check_format(value, FORMAT, source, "")
    try:
        packed = value["packed"]
        waiting = json.loads(zlib.decompress(base64.b64decode(packed))) if packed else {}
        data = {**value, "waiting": waiting, "issue": issue}
        return load_stored(LedgerEntry, data, source, "")
    except (KeyError, TypeError, ValueError, zlib.error, InputError):
        return None
