"""Chooses which of a benchmark's stored timings today's are compared with.

They come in sittings: the processes that timed it on one node at one time.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from statistics import fmean

from harness.gate import controls
from harness.gate.baseline import Baseline, Sitting
from harness.gate.estimator import stored_interval
from harness.gate.statistics import LOOKS
from harness.gate.variation import MIN_SITTINGS, Variation, pooled, variation_of
from harness.results.run import Pair, Sample

ONE_SITTING = timedelta(hours=1)
"""Runs on one node that begin within this time count as one: they would understate the bias."""
SAME_HOURS = timedelta(hours=12)
ENOUGH_ON_NODE = 10
"""With this many sittings on today's node, those on others are left out."""


@dataclass(frozen=True)
class StoredTimings:
    """The stored timings of one benchmark."""

    sittings: Sequence[Sitting]
    """Oldest first."""
    weights: Sequence[float] = ()
    """The fit of their samples to the controls, if they had those."""
    paired: bool = False
    """They come from the kept stack's side of pairs, so only paired times compare with them."""
    learnt: Variation | None = None
    """How they vary between sittings, if there are enough to predict today's node and day."""
    peers: Sequence[float] = ()
    """The mean log time of each other node that has today's driver, in the same hours."""

    @functools.cached_property
    def samples(self) -> list[Sample]:
        return [sample for sitting in self.sittings for sample in sitting.samples]

    @functools.cached_property
    def calm(self) -> controls.CalmFilter:
        return controls.CalmFilter(self.samples, self.weights)

    @functools.cached_property
    def raw(self) -> Variation:
        return variation_of({s.run: controls.log_times(s.samples) for s in self.sittings})

    @functools.cached_property
    def fitted(self) -> Variation | None:
        """The variation with the host's speed taken out; None if too few samples were calm."""
        calm = {s.run: self.calm.select(s.samples) for s in self.sittings}
        if max(map(len, calm.values())) < LOOKS[0]:
            return None
        logs = {run: controls.log_times(found, self.weights) for run, found in calm.items()}
        return variation_of({run: found for run, found in logs.items() if found})


@dataclass(frozen=True)
class EarlierSittings:
    """What earlier runs have timed of the baseline's kept stack. Lists are oldest first."""

    node: str = ""
    date: str = ""
    """Where and when the run that is to be judged began."""
    unchanged: Mapping[str, Sequence[Sitting]] = field(default_factory=dict)
    """By benchmark, the sittings in which nothing outside the stack had changed."""
    upgraded: Mapping[str, Sequence[Sitting]] = field(default_factory=dict)
    """Those that had today's driver, if that is not the baseline's."""


def side_of(pairs: Iterable[Pair], *, kept: bool) -> list[Sample]:
    """The kept stack's processes of some pairs, or the candidate's. They have no controls."""
    return [
        Sample(p.reference_seconds if kept else p.seconds, 1.0, method=p.method, cores=p.cores)
        for p in pairs
    ]


def one_sitting(samples: Sequence[Sample], weights: Sequence[float] = ()) -> StoredTimings:
    return StoredTimings([Sitting("", "", "", list(samples))], weights)


def recorded(baseline: Baseline, node: str) -> dict[str, StoredTimings]:
    """Each benchmark's sittings in the baseline itself."""
    pasts = {
        name: _for_node(StoredTimings(_merged(baseline.sittings(name)), entry.weights), node)
        for name, entry in baseline.benchmarks.items()
    }
    return _pooled(pasts)


def best(own: Mapping[str, StoredTimings], nights: EarlierSittings) -> dict[str, StoredTimings]:
    """For each benchmark, the sittings that promise the narrowest interval.

    They are those of all nights, of the other nodes in the same hours, or the baseline's `own`.
    Today's timings have no part in the choice.
    """
    every_night, same_hours = {}, {}
    for name, sittings in nights.unchanged.items():
        every_night[name] = _for_node(StoredTimings(_merged(sittings), paired=True), nights.node)
        old = StoredTimings(_other_nodes(sittings, nights), paired=True)
        if len(old.sittings) >= MIN_SITTINGS:
            new = _other_nodes(nights.upgraded.get(name, ()), nights)
            peers = [fmean(controls.log_times(sitting.samples)) for sitting in new]
            same_hours[name] = replace(old, learnt=old.raw, peers=peers)
    kinds = [own, _pooled(every_night), _pooled(same_hours)]
    return {
        name: min([past, *(kind[name] for kind in kinds[1:] if name in kind)], key=_doubt)
        for name, past in own.items()
    }


def _doubt(past: StoredTimings) -> float:
    """The upper bound that unchanged code would get against these timings."""
    if past.learnt is None:
        return math.inf
    level = past.learnt.level
    peers = [level] * len(past.peers)
    return stored_interval(past.learnt, [level], 1, None, count=LOOKS[5], peers=peers).high


def _merged(sittings: Sequence[Sitting]) -> list[Sitting]:
    """Join the sittings on one node that began within ONE_SITTING of each other."""
    merged: list[Sitting] = []
    latest: dict[str, int] = {}
    for sitting in sittings:
        place = latest.get(sitting.node)
        if place is not None and _apart(merged[place].date, sitting.date) < ONE_SITTING:
            merged[place] = replace(merged[place], samples=merged[place].samples + sitting.samples)
        else:
            latest[sitting.node] = len(merged)
            merged.append(sitting)
    return merged


def _other_nodes(sittings: Sequence[Sitting], nights: EarlierSittings) -> list[Sitting]:
    """The last sitting of each other node, among those of the same hours as today's."""
    near = (s for s in sittings if _apart(s.date, nights.date) <= SAME_HOURS)
    return list({s.node: s for s in near if s.node != nights.node}.values())


def _apart(one: str, other: str) -> timedelta:
    try:
        return abs(datetime.fromisoformat(one) - datetime.fromisoformat(other))
    except (ValueError, TypeError):
        return timedelta(0)


def _for_node(past: StoredTimings, node: str) -> StoredTimings:
    """Fill in `learnt`, unless the sittings are too few, or all from a few other nodes."""
    here = [sitting for sitting in past.sittings if sitting.node == node]
    if len(here) >= ENOUGH_ON_NODE:
        past = replace(past, sittings=here)
    if not here and len({sitting.node for sitting in past.sittings}) < MIN_SITTINGS:
        return past
    found = past.fitted or past.raw
    return replace(past, learnt=found) if found.sittings >= MIN_SITTINGS else past


def _pooled(pasts: Mapping[str, StoredTimings]) -> dict[str, StoredTimings]:
    learnt = pooled({name: past.learnt for name, past in pasts.items() if past.learnt})
    return {name: replace(past, learnt=learnt.get(name)) for name, past in pasts.items()}
