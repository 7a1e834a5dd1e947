"""Groups runs by tier and machine, and finds the tiers that decide history's answer."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.history.archive import Machine, machine_of
from harness.history.store import PastRun
from harness.results.run import Series


@dataclass(frozen=True)
class TierRuns:
    """The runs of one series; or all upgrades to one stack."""

    tier: str
    machine: Machine
    runs: list[PastRun]
    """Newest first."""


def by_tier(runs: Iterable[PastRun]) -> list[TierRuns]:
    """Group runs by series. One that lacks a size or hardware, because it was killed or did not
    start, joins the series of the run before it."""
    found: dict[Series, list[PastRun]] = {}
    before: dict[tuple[str, str, str], Series] = {}
    for past in sorted(runs, key=lambda past: past.stamp):
        series = past.head.series
        if past.head.purpose == "upgrade":
            series = series._replace(tier="upgrade", size="")
        if series.hardware and (series.size or not past.head.stopped):
            for backend in (series.backend, "auto"):
                before[backend, series.stack, series.tier] = series
        else:
            series = before.get((series.backend, series.stack, series.tier), series)
        found.setdefault(series, []).append(past)
    return [
        TierRuns(series.tier, machine_of(runs[0].head.stack), runs[::-1])
        for series, runs in sorted(found.items())
    ]


def deciding(tiers: list[TierRuns]) -> list[TierRuns]:
    """The unfiltered tiers, except one whose tests have all been run since, at the same size."""
    whole = [t for t in tiers if t.tier != "upgrade" and not t.runs[0].head.request.is_filtered]

    def is_outdated(own: TierRuns, other: TierRuns) -> bool:
        old, new = own.runs[0], other.runs[0]
        return (
            own.machine == other.machine
            and old.head.size in ("", new.head.size)
            and old.stamp < new.stamp
            and new.head.verdict == "pass"
            and (new.head.request.strict or not old.head.request.strict)
            and bool(old.head.scopes)
            and not new.head.not_asked(old.head.scopes)
        )

    return [own for own in whole if not any(is_outdated(own, other) for other in whole)]
