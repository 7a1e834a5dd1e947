"""Compile time, the whole first call and peak memory, each held to a threshold.

Their rule is weaker than run time's: an estimate within the threshold passes. They come once to a
process, so to prove them within it would take far more processes than the run time needs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.config.settings import GateConfig
from harness.gate.estimator import interval_between
from harness.gate.paired import paired_interval
from harness.gate.statistics import LOOKS, Interval, typical
from harness.results.run import Cost, Pair, Sample, TimingVerdict


@dataclass(frozen=True)
class _CostKind:
    name: str
    field: str
    setting: str
    negligible: float
    """A rise smaller than this passes, whatever its ratio."""
    follows_machine: bool


_KINDS = (
    _CostKind("compile time", "compile_seconds", "compile_threshold", 0.1, True),
    _CostKind("peak memory", "peak_bytes", "memory_threshold", 16 << 20, False),
    _CostKind("first call", "first_call_seconds", "compile_threshold", 0.1, True),
)


def stored_costs(
    old: Sequence[Sample], new: Sequence[Sample], settings: GateConfig, count: int, slower: float
) -> list[Cost]:
    """The verdicts from samples. `slower` is the log of the slowdown that the machine explains."""
    costs = []
    for kind in _KINDS:
        before, after = ([v for s in side if (v := getattr(s, kind.field))] for side in (old, new))
        if min(len(before), len(after)) >= LOOKS[0]:
            excused = slower if kind.follows_machine else 0.0
            change = interval_between(before, after, count)
            costs.append(_judge(kind, change, typical(before), settings, excused))
    return costs


def paired_costs(pairs: Sequence[Pair], settings: GateConfig, count: int) -> list[Cost]:
    """The verdicts from pairs. Only fresh processes can prove a rise in memory."""
    compile_time, memory, first_call = _KINDS
    fresh = [pair for pair in pairs if pair.fresh]
    peak = _paired_cost(memory, fresh if len(fresh) >= LOOKS[0] else pairs, settings, count)
    if peak and peak.verdict == "regression" and len(fresh) < LOOKS[0]:
        peak = replace(peak, verdict="inconclusive")
    costs = [_paired_cost(compile_time, pairs, settings, count), peak]
    costs.append(_paired_cost(first_call, pairs, settings, count))
    return [cost for cost in costs if cost and len(pairs) >= LOOKS[0]]


def wants_fresh_processes(pairs: Sequence[Pair], settings: GateConfig, *, on_cpu: bool) -> bool:
    """Whether a benchmark's next pair must time nothing else, for the sake of its peak memory.

    A GPU's peak cannot be reset. The CPU's can, so there it is needed only to prove a rise.
    """
    if not on_cpu and pairs and not any(pair.fresh for pair in pairs):
        return True
    memory = _paired_cost(_KINDS[1], pairs, settings, 1)
    return memory is not None and memory.verdict != "pass"


def _paired_cost(
    kind: _CostKind, pairs: Sequence[Pair], settings: GateConfig, count: int
) -> Cost | None:
    both = [(getattr(p, kind.field), getattr(p, f"reference_{kind.field}")) for p in pairs]
    if not (both := [values for values in both if all(values)]):
        return None
    change = paired_interval([math.log(new / old) for new, old in both], count)
    cost = _judge(kind, change, typical([old for _, old in both]), settings, 0.0)
    unproven = cost.verdict == "regression" and len(both) < LOOKS[0]
    return replace(cost, verdict="inconclusive") if unproven else cost


def _judge(
    kind: _CostKind, change: Interval, reference: float, settings: GateConfig, excused: float
) -> Cost:
    threshold = getattr(settings, kind.setting)
    limit = math.log1p(threshold)
    verdict: TimingVerdict = "inconclusive"
    if change.estimate <= limit or reference * math.expm1(change.estimate) < kind.negligible:
        verdict = "pass"
    elif change.low > 0 and change.estimate - excused > limit:
        verdict = "regression"
    ratio, low, high = map(math.exp, (change.estimate, change.low, change.high))
    return Cost(kind.name, verdict, ratio, low, high, threshold)
