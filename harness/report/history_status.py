"""The opening of `harness history`: whether all is well, the latest runs, and the open faults."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from harness.history.archive import Archive, is_recent, machine_of
from harness.history.open_faults import Leads, OpenFault, leads, open_failures, open_regressions
from harness.history.store import PastRun
from harness.history.tables import HistoryTables
from harness.history.tiers import TierRuns, by_tier, deciding
from harness.report import facts
from harness.report.terminal import table
from harness.util.formatting import change, count

MAX_FAULTS = 40
"""Of failures, and again of slowdowns."""
MAX_NAMED = 3

Weight = Literal["fail", "undecided", "warning", "note"]
_ANSWERS: dict[Weight, str] = {
    "fail": "FAIL",
    "undecided": "UNDECIDED",
    "warning": "PASS, WITH WARNINGS",
    "note": "PASS",
}


@dataclass(frozen=True)
class Reason:
    """A line of the headline."""

    weight: Weight
    text: str
    run: PastRun | None = None


@dataclass(frozen=True)
class Headline:
    weight: Weight
    """That of its worst reason."""
    day: str
    """Of the newest run."""
    reasons: list[Reason]
    tiers: list[TierRuns]
    faults: list[tuple[OpenFault, Leads]]
    hidden_faults: int
    existing: list[tuple[str, str, PastRun]]
    """Each kind of existing fault, with the id and the run of its latest finding."""

    @property
    def answer(self) -> str:
        return _ANSWERS[self.weight]


def status_of(archive: Archive, history: HistoryTables) -> Headline:
    """`history` must not have been narrowed by `-k`."""
    runs = [*(summary.past for summary in archive.summaries), *archive.unstarted]
    newest = max(runs, key=lambda past: past.stamp)
    # Experiments decide only for a project that runs nothing else.
    has_routine = any(past.head.purpose == "routine" and is_recent(past, newest) for past in runs)

    def decides(past: PastRun) -> bool:
        return past.head.purpose != "experiment" or not has_routine

    upgrades = [summary.past for summary in archive.upgrades]
    tiers = by_tier([*(past for past in runs if past.head.purpose != "recording"), *upgrades])
    failures = [f for f in open_failures(archive) if decides(f.latest.past)]
    failures = [f for f in failures if is_recent(f.latest.past, newest)]
    slow = [f for f in open_regressions(archive) if decides(f.latest.past)]
    reasons = [
        *_run_reasons([tier for tier in tiers if decides(tier.runs[0])], newest),
        *_fault_reasons(failures, slow, newest),
        *_upgrade_reasons(tiers, newest, archive),
        *_trend_reasons(history),
    ]
    if archive.damaged:
        unread = count(len(archive.damaged), "run")
        reasons.append(Reason("warning", f"{unread} could not be read, and may have failed."))
    existing = {
        (place_of(summary.past), text): (text, name, summary.past)
        for summary in archive.summaries
        if is_recent(summary.past, newest)
        for text, name in summary.existing.items()
    }
    if existing:
        kinds = count(len(existing), "existing fault")
        reasons.append(Reason("note", f"Recent searches have found {kinds}, which fail no run."))
    reasons.sort(key=lambda reason: list(_ANSWERS).index(reason.weight))
    listed = [*slow[:MAX_FAULTS], *failures[:MAX_FAULTS]]
    return Headline(
        reasons[0].weight if reasons else "note",
        day_of(newest),
        reasons,
        tiers,
        [(fault, leads(fault, archive)) for fault in listed],
        len(failures) + len(slow) - len(listed),
        list(existing.values())[-MAX_FAULTS:],
    )


def day_of(past: PastRun) -> str:
    return past.stamp[:10]


def machine_name(machine: tuple[object, ...]) -> str:
    backend, hardware, stack = machine
    return f"{backend} ({hardware or 'not started'}), stack {stack}"


def place_of(past: PastRun) -> str:
    """Its backend, and its stack unless that is the usual one."""
    backend, _, stack = machine_of(past.head.stack)
    return backend if stack == "default" else f"{backend}, stack {stack}"


def _run_reasons(tiers: list[TierRuns], newest: PastRun) -> Iterator[Reason]:
    latest = [(tier.tier[:60], tier.runs[0]) for tier in deciding(tiers)]
    current = [(tier, past) for tier, past in latest if is_recent(past, newest)]
    if not current:
        yield Reason("undecided", "Every recent run selected only some of its tests.")
    for tier, past in current:
        if (verdict := past.head.verdict) != "pass":
            word = "failed" if verdict == "fail" else "is undecided"
            why = " ".join(past.head.reasons)[:300]
            yield Reason(verdict, f"{tier} on {place_of(past)} {word}. {why}".strip(), past)
    stale = [(tier, past) for tier, past in latest if not is_recent(past, newest)]
    stale.sort(key=lambda item: (item[1].head.verdict != "pass", item[1].stamp), reverse=True)
    for tier, past in stale[:MAX_NAMED]:
        last = f"last ran on {day_of(past)} ({past.head.verdict}), and no longer counts"
        yield Reason("note", f"{tier} on {place_of(past)} {last}.", past)


def _fault_reasons(
    failures: list[OpenFault], slow: list[OpenFault], newest: PastRun
) -> Iterator[Reason]:
    if failures:
        tests = count(sum(len(fault.ids) for fault in failures), "failing test")
        yield Reason("fail", f"{tests}, with {count(len(failures), 'error')}.")
    for kind in dict.fromkeys(fault.kind for fault in slow):
        alike = [fault for fault in slow if fault.kind == kind]
        for fault in alike[:MAX_NAMED]:
            past, size = fault.latest.past, change(fault.found.ratio)
            text = f"{kind.capitalize()} on {place_of(past)}: {size} in {fault.ids[0]}"
            yield Reason(_weight([fault], newest), text, past)
        if rest := alike[MAX_NAMED:]:
            more = count(len(rest), f"more {kind}")
            yield Reason(_weight(rest, newest), f"{more}, of up to {change(rest[0].found.ratio)}.")


def _weight(slow: list[OpenFault], newest: PastRun) -> Weight:
    if not any(is_recent(fault.latest.past, newest) for fault in slow):
        return "note"
    return "fail" if slow[0].kind == "regression" else "warning"


def _upgrade_reasons(tiers: list[TierRuns], newest: PastRun, archive: Archive) -> Iterator[Reason]:
    """The latest upgrade to each stack, unless it was accepted."""
    for past in (tier.runs[0] for tier in tiers if tier.tier == "upgrade"):
        if (run := past.head).verdict == "pass":
            continue
        word = "was rejected" if run.verdict == "fail" else "was left undecided"
        parts = [
            f"The upgrade to '{run.stack.name}' on {run.stack.backend} {word} on {day_of(past)}."
        ]
        parts.append(" ".join(run.reasons)[:300])
        faults = next(summary.faults for summary in archive.upgrades if summary.past is past)
        slow = [(found.ratio, name) for name, found in faults.items()]
        if slow and (worst := max(slow))[0]:
            parts.append(f"The worst slowdown is {change(worst[0])}, in {worst[1]}.")
        if run.waiver:
            parts.append(f"{run.waiver.by} waived that: {run.waiver.reason[:300]}")
        weight: Weight = "warning" if is_recent(past, newest) else "note"
        yield Reason(weight, " ".join(filter(None, parts)), past)


def _trend_reasons(history: HistoryTables) -> Iterator[Reason]:
    if len(moved := history.trends.loc[history.trends["flag"] != "", "moved"]):
        slowed = count(len(moved), "benchmark")
        yield Reason(
            "note", f"A drift or step has slowed {slowed}, by up to {change(moved.max())}."
        )
    if devices := int((history.nodes["flag"] != "").sum()):
        yield Reason("note", f"{count(devices, 'device')} ran slower than the others.")


def status_lines(status: Headline) -> Iterator[str]:
    yield f"{status.answer}, as of {status.day}"
    yield from (f"  {reason.text}" for reason in status.reasons)
    rows = [("latest", "day", "tier", "on", "run")]
    for tier in sorted(status.tiers, key=lambda tier: tier.runs[0].stamp, reverse=True)[:25]:
        past = tier.runs[0]
        where = machine_name(tier.machine)
        rows.append(
            (facts.verdict(past.head), day_of(past), tier.tier[:40], where, past.folder.name)
        )
    yield from ("", "Latest runs", *table(rows), "")
