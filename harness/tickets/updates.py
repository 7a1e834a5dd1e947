"""Enters a run in the ledger: which causes are new, which go on, and which are fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.causes import Cause, digest, find_causes, merge_causes, overflow, parent_of
from harness.config.settings import JiraConfig
from harness.history.store import stamp_of
from harness.results.run import FAILING_OR_FLAKY, PASSING_TIMINGS, Run
from harness.shared.ids import file_of
from harness.tickets.content import Content, describe, run_details
from harness.tickets.ledger import CauseStatus, Ledger, LedgerEntry, Update
from harness.tickets.markup import Block
from harness.util.credentials import scrub

_FIXED = {
    "failure": "Every case of this ticket has now run and passed.",
    "regression": "Every benchmark of this ticket is now within the threshold of its baseline.",
    "flaky": "Every case of this ticket has now passed in {} runs in a row.",
    "overflow": "Every case of this ticket has now passed, or has a ticket of its own.",
    "driver": "Every case that this driver broke has now run and passed.",
}


@dataclass
class EnteredRun:
    causes: list[Cause] = field(default_factory=list)
    """The run's causes that have or get a ticket: any driver cause first, any overflow last."""
    late: bool = False
    """A newer run of its series was filed already."""


def enter(ledger: Ledger, run: Run, folder: Path, jira: JiraConfig) -> EnteredRun:
    """Update the ledger from a run, and queue its ticket updates. Repeating it changes nothing."""
    stamp = stamp_of(run, folder)
    series, unmerged = scrub(" ".join(map(str, run.series))), run.purpose == "pull request"
    found = _merged_as_before(
        find_causes(run, folder, existing=jira.existing), ledger, run.stack.backend
    )
    parents = parent_of(found, run)
    causes = parents + _capped(ledger, found, run.stack.backend, stamp, jira.max_new)
    entered = EnteredRun(causes, late=stamp < _latest_filed(ledger, series, run))
    if not entered.late and not unmerged:
        ledger.latest[series] = stamp

    def is_unrecorded(key: str) -> bool:
        entry = ledger.causes.get(key)
        return entry is None or (not entered.late and entry.latest < stamp)

    seen = [cause for cause in entered.causes if is_unrecorded(cause.key)]
    # What passes in a pull request may never be merged.
    others = [] if unmerged else list(filter(is_unrecorded, ledger.causes))
    evidence = _RunEvidence(run, entered.causes, jira.flaky_passes)
    # Count the run's passes, and report each cause that has none left to wait for as fixed.
    for key in others:
        entry = ledger.causes[key]
        if entry.backend == run.stack.backend and evidence.credit(entry):
            entry.latest = stamp
            if not (entry.waiting or any(key == cause.key for cause in seen)):
                notice = Block("prose", _FIXED[entry.kind].format(jira.flaky_passes))
                entry.onset = []
                _queue(entry, Update(CauseStatus(stamp, fixed=True), [notice, *run_details(run)]))
    if not entered.late:
        for cause in entered.causes:
            # A slow tier is filed after a faster one that began later. Its cases must still pass.
            if (
                (open_entry := ledger.causes.get(cause.key))
                and open_entry.waiting
                and open_entry.latest > stamp
            ):
                waiting = open_entry.waiting.setdefault(evidence.place, {})
                waiting.update(dict.fromkeys(cause.ids, _passes_needed(cause, jira)) | waiting)
    onsets = {key: e.onset for key, e in ledger.causes.items() if e.onset and e.kind != "overflow"}
    children = {part.key for parent in parents for part in parent.parts}
    # Queue an update for each cause that the run has.
    openings = {key: entry.explanation for key, entry in ledger.causes.items() if entry.waiting}
    contents = describe(seen, run, folder, onsets, openings, scripts=jira.attach_scripts)
    for cause, content in zip(seen, contents, strict=True):
        entry = ledger.causes.setdefault(
            cause.key, LedgerEntry(run.stack.backend, cause.kind, stamp)
        )
        needed = _passes_needed(cause, jira)
        entry.waiting.setdefault(evidence.place, {}).update(dict.fromkeys(cause.ids, needed))
        entry.latest, entry.onset = stamp, content.onset
        entry.explanation = content.opening
        _note_fault(entry, cause, ledger)
        if cause not in parents and any(part.key in children for part in cause.parts or [cause]):
            entry.parent = parents[0].key
        _queue(entry, _update(entry, cause, content))
    return entered


def _latest_filed(ledger: Ledger, series: str, run: Run) -> str:
    """The stamp of the series' newest run. Earlier releases' keys hold only backend and targets."""
    earlier_key = scrub(" ".join([run.stack.backend, *sorted(run.request.targets)]))
    return ledger.latest.get(series) or ledger.latest.get(earlier_key, "")


def _merged_as_before(causes: list[Cause], ledger: Ledger, backend: str) -> list[Cause]:
    entries = {key: entry for key, entry in ledger.causes.items() if entry.backend == backend}
    filed_under = {other: key for key, entry in entries.items() for other in (*entry.merged, key)}
    faults = {entry.fault: key for key, entry in entries.items() if entry.waiting and entry.fault}
    return merge_causes(causes, filed_under, faults)


def _note_fault(entry: LedgerEntry, cause: Cause, ledger: Ledger) -> None:
    """Remember what was merged, and find an open ticket that has the same cure."""
    entry.merged = list(dict.fromkeys([*entry.merged, *cause.merged]))
    entry.fault = cause.fault or entry.fault
    switch = cause.explanation.switch if cause.explanation else ""
    if switch and switch != entry.switch:
        alike = (key for key, e in ledger.causes.items() if e.switch == switch and e.waiting)
        entry.related, entry.switch = next(alike, ""), switch


def _passes_needed(cause: Cause, jira: JiraConfig) -> int:
    """How many times each of a cause's cases must pass before it counts as fixed."""
    return jira.flaky_passes if cause.kind == "flaky" else 1


def cap(causes: Sequence[Cause], new: Sequence[Cause], room: int, backend: str) -> list[Cause]:
    """`causes`, with the `new` ones beyond the first `room` merged into one overflow cause."""
    extra = list(new[room:])
    keys = {cause.key for cause in extra}
    fitting = [cause for cause in causes if cause.key not in keys]
    return [*fitting, overflow(backend, extra)] if extra else fitting


def _capped(
    ledger: Ledger, causes: list[Cause], backend: str, stamp: str, limit: int
) -> list[Cause]:
    """Apply `limit` to the new causes, counting those that this run has filed already."""
    free = ("overflow", "driver")
    used = sum(e.first == stamp and e.kind not in free for e in ledger.causes.values())
    new = [cause for cause in causes if cause.key not in ledger.causes]
    return cap(causes, new, max(limit - used, 0), backend)


class _RunEvidence:
    """The passes and failures of one run. They count only for its own hardware and stack."""

    def __init__(self, run: Run, causes: Sequence[Cause], flaky_passes: int) -> None:
        self.place = f"{run.stack.hardware}, stack {run.stack.name}"
        if run.stack.x64:
            self.place += ", x64"
        self._flaky_passes = flaky_passes
        self._failed = {c.id for c in run.cases if c.outcome in FAILING_OR_FLAKY}
        self._passed = {c.id for c in run.cases if c.outcome == "passed"}
        # A file that could not be imported is fixed once its tests are cases again.
        ran = [c.id for c in run.cases if "::" in c.id and c.outcome != "not-run"]
        above = {
            str(path) for file in set(map(file_of, ran)) for path in (file, *Path(file).parents)
        }
        self._passed |= (above | {name.rpartition("::")[0] for name in ran}) - self._failed
        self._passed.update(run.clean_exits(whole_suites=True))
        self._fast = {b.id for b in run.benchmarks if b.verdict in PASSING_TIMINGS}
        self._filed = {name for cause in causes if not cause.parts for name in cause.ids}
        # A benchmark's test passes however slow it is.
        self._not_fast = {b.id for b in run.benchmarks if b.verdict not in PASSING_TIMINGS}

    def credit(self, entry: LedgerEntry) -> bool:
        """Count the run's results towards the entry's cases. Returns whether it had any."""
        needed = entry.waiting.get(self.place, {})
        passed = self._fast if entry.kind == "regression" else self._passed
        if entry.kind in ("overflow", "driver"):
            passed = (self._passed - self._not_fast) | self._fast
            passed |= self._filed if entry.kind == "overflow" else set()
        failed = self._failed & needed.keys()
        if entry.kind == "flaky":
            needed.update(dict.fromkeys(failed, self._flaky_passes))
        credited = passed & needed.keys()
        for name in credited:
            needed[name] -= 1
            if needed[name] <= 0:
                del needed[name]
        if not needed:
            entry.waiting.pop(self.place, None)
        return bool(credited or failed)


def _update(entry: LedgerEntry, cause: Cause, content: Content) -> Update:
    # Cases that this run left out still count, or each tier would report a change.
    ids = sorted({name for needed in entry.waiting.values() for name in needed})
    state = CauseStatus(entry.latest, cases=len(ids), digest=digest(*ids))
    if cause.benchmarks:
        worst = cause.benchmarks[0]
        state.ratio, state.low, state.high = worst.ratio, worst.low, worst.high
        state.threshold = worst.threshold
    return Update(
        state, content.body, content.title, cause.suite, content.attachment, content.script
    )


def _queue(entry: LedgerEntry, update: Update) -> None:
    """Queue an update, replacing a like one. The first stays, since it may be half sent."""
    if len(entry.unsent) > 1 and entry.unsent[-1].state.fixed == update.state.fixed:
        entry.unsent.pop()
    entry.unsent.append(update)
