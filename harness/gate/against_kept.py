"""The comparisons of a benchmark whose baseline has kept its stack.

    today / recorded = (today / kept stack, paired) x (kept stack today / recorded)

A pair cancels whatever both sides share, a slower driver too. The second factor, the machine's,
covers that. It is taken as 1 while nothing outside the stack has changed and the stored timings do
not prove otherwise.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.gate import controls
from harness.gate.comparisons import Judgement, Limits
from harness.gate.evidence import Evidence
from harness.gate.past import StoredTimings, side_of
from harness.gate.statistics import LOOKS, Interval, TimingResult, result_of, typical, verdict_of
from harness.gate.stored import MAX_SWING, unless_machine_slower
from harness.results.records import Measure
from harness.results.run import Sample
from harness.util.formatting import change

PROOFS = 2
"""A slowdown outside the stack must be proven by this many separate sets of processes."""

_RECORD_AGAIN = "record the baseline again"


def first_measure(evidence: Evidence) -> Measure:
    """The pair that compares a benchmark with its kept stack."""
    return Measure.STACK_ALONE if evidence.bundled_edit else Measure.STACK_AND_SOURCE


def judge_kept(
    recorded: StoredTimings, best: Callable[[], StoredTimings], evidence: Evidence, limits: Limits
) -> Iterator[Judgement]:
    """Each comparison, in the order in which they are measured. The first is the main one.

    `recorded` is the baseline's own timings. `best` reads earlier runs too, which takes time.
    """
    edited, measure = evidence.edited, first_measure(evidence)
    main = limits.paired(measure, evidence.pairs.get(measure, []))
    if measure == Measure.STACK_ALONE:
        why = f"{edited} has changed with the harness; {_RECORD_AGAIN}"
        yield main if main.verdict == "regression" else main.because(why, "inconclusive")
    elif edited:
        yield from _with_edited_source(main, edited, evidence, limits)
    else:
        yield main
    in_doubt = evidence.outside_changes or evidence.kept_samples
    if main.result and (in_doubt or _looks_slower(recorded, evidence, limits)):
        past = best() if measure == Measure.STACK_AND_SOURCE else recorded
        yield replace(_machine(main.result, recorded, past, evidence, limits), of_machine=True)


def _with_edited_source(
    whole: Judgement, file: str, evidence: Evidence, limits: Limits
) -> Iterator[Judgement]:
    """Also pair today's source on both stacks: a lighter benchmark must not hide a slower stack."""
    if not evidence.can_measure(Measure.STACK_ALONE):
        why = evidence.untimed[Measure.STACK_ALONE][-1][1]
        hidden = f"{file} has changed, and no longer runs on the kept stack ({why}), so it could "
        hidden += f"hide a slower stack; {_RECORD_AGAIN}"
        yield whole.because(hidden, "inconclusive") if whole.passes else whole
        return
    stack = limits.paired(Measure.STACK_ALONE, evidence.pairs.get(Measure.STACK_ALONE, []))
    if whole.result and stack.result:
        factors = (
            f"{file} has changed: {change(whole.result.ratio / stack.result.ratio)} from the "
            f"source, {change(stack.result.ratio)} from the stack"
        )
        whole, stack = whole.because(factors), stack.because(factors)
    # Once the whole has regressed, the stack's factor only apportions it.
    yield whole
    enough = whole.verdict == "regression" and evidence.count(Measure.STACK_ALONE) >= LOOKS[0]
    yield replace(stack, wants_more=False) if enough else stack


def _machine(
    paired: TimingResult,
    recorded: StoredTimings,
    past: StoredTimings,
    evidence: Evidence,
    limits: Limits,
) -> Judgement:
    """Compare the kept stack today with its stored timings, to find a slower driver or machine.

    `paired` is today's stack over the kept one. If `past` comes from earlier runs' pairs, today's
    pairs are compared with it, and the samples only show the machine's state and the costs.
    """
    changes, samples = list(evidence.outside_changes), evidence.kept_samples
    found = limits.stored(Measure.OUTSIDE_THE_STACK, recorded, samples)
    if not evidence.can_measure(Measure.OUTSIDE_THE_STACK):
        found = replace(found, wants_more=False)
    pairs = evidence.pairs.get(Measure.STACK_AND_SOURCE, [])
    by_pairs = past.paired and len(samples) >= LOOKS[0] and not found.costs
    if by_pairs and pairs[0].cores == past.samples[0].cores:
        samples = side_of(pairs, kept=True)
        found = _unless_busy(
            limits.stored(Measure.STACK_AND_SOURCE, past, samples), recorded, evidence, limits
        )
    if found.verdict == "regression":
        return _proven_twice(found, samples, evidence, limits)
    if not changes:
        # It is worth more samples only while they may yet prove a slowdown.
        slow = found.result is None or found.result.ratio > 1 + limits.threshold
        more = found.wants_more and (len(samples) < LOOKS[0] or (slow and len(samples) < LOOKS[3]))
        unproven = found.result and replace(found.result, verdict="pass", reason="")
        return Judgement(found.measure, unproven, more, optional=True)
    outside = f"outside the stack, {changes[0]}, which a pair cannot see"
    unbounded = f"{outside}, and the stored timings do not bound its effect"
    if found.result is None or not paired.passes:
        return found if found.passes else found.because(unbounded)
    if found.measure == Measure.STACK_AND_SOURCE and not past.peers:
        # The two factors share the kept stack's processes, which cancel in their product.
        total = limits.stored(Measure.STACK_AND_SOURCE, past, side_of(pairs, kept=False))
        total = _unless_busy(total, recorded, evidence, limits)
    else:
        both = _product(paired, found.result)
        result = result_of(both, verdict_of(both, math.log1p(limits.threshold)))
        if not found.passes:
            return replace(found, total=result).because(unbounded)
        more = result.verdict == "inconclusive" and len(samples) < LOOKS[5]
        total = replace(found, result=result, wants_more=more, total=result)
    if total.passes:
        passed = found.result if found.passes else total.result
        return replace(total, result=passed, wants_more=False)
    if total.verdict == "regression" or found.passes:
        return total.because(f"{outside}; this is the sum of that and the stack's change")
    return total.because(unbounded)


def _unless_busy(
    found: Judgement, recorded: StoredTimings, evidence: Evidence, limits: Limits
) -> Judgement:
    """Make a regression inconclusive if the kept stack's controls show a slow machine."""
    if found.result is None or found.verdict != "regression":
        return found
    limit = math.log1p(limits.threshold)
    result = unless_machine_slower(found.result, recorded.samples, evidence.kept_samples, limit)
    more = found.wants_more and evidence.count(Measure.STACK_AND_SOURCE) < LOOKS[5]
    return replace(found, result=result, total=result, wants_more=more)


def wants_screen(recorded: StoredTimings, evidence: Evidence, threshold: float) -> bool:
    """Whether a benchmark's next pair should also time the kept stack briefly with the controls.

    Such a screen is a cheap check that the machine has not slowed down since the baseline. The
    first pairs take one each, until one of them is within the threshold of the stored timings.
    """
    slow = all(change > math.log1p(threshold) for change in _screened(recorded, evidence))
    return bool(recorded.weights) and slow and evidence.count(Measure.STACK_AND_SOURCE) < LOOKS[0]


def _screened(recorded: StoredTimings, evidence: Evidence) -> list[float]:
    """The log of each screen's time over the stored time, with the host's speed taken out."""
    if recorded.fitted is None:
        return []
    logs = controls.log_times(recorded.calm.select(evidence.screens), recorded.weights)
    return [log - recorded.fitted.level for log in logs]


def _looks_slower(recorded: StoredTimings, evidence: Evidence, limits: Limits) -> bool:
    """Whether the kept side of the pairs seems slower than its record, and so is worth sampling."""
    pairs = evidence.pairs.get(Measure.STACK_AND_SOURCE, [])
    if len(pairs) < LOOKS[0]:
        return False
    if screened := _screened(recorded, evidence):
        # One brief timing is too rough to go by, unless it is far slower.
        return min(screened) > math.log1p(limits.threshold * (1 if len(screened) > 1 else 3))
    # With no controls beside them, the pairs' own timings can double on a shared host.
    ratio = typical([pair.reference_seconds for pair in pairs]) / math.exp(recorded.raw.level)
    return ratio > (MAX_SWING if recorded.weights else 1 + limits.threshold)


def _proven_twice(
    found: Judgement, samples: Sequence[Sample], evidence: Evidence, limits: Limits
) -> Judgement:
    """Uphold a regression outside the stack only if each half of the samples shows it alone."""
    assert found.past
    changes, size = list(evidence.outside_changes), len(samples) // PROOFS
    parts = [limits.stored(found.measure, found.past, p) for p in (samples[:size], samples[size:])]
    slower = "the kept stack is slower than its own record"
    if size >= LOOKS[0] and all(part.verdict == "regression" for part in parts):
        cause = (
            changes[0] if changes else "look at the driver, the system and the caller's variables"
        )
        why = f"{slower}, so the cause is outside the stack: {cause}"
        return replace(found.because(why), wants_more=False, outside=True)
    most = LOOKS[-1] if found.past.learnt else LOOKS[4]
    more = evidence.can_measure(found.measure) and len(samples) < most
    once = found.because(f"{slower}, but that was not proven twice", "inconclusive")
    return replace(once, wants_more=more)


def _product(one: TimingResult, other: TimingResult) -> Interval:
    """The interval for the product of two ratios that were measured apart."""
    estimate = math.log(one.ratio * other.ratio)
    under = math.hypot(*(math.log(r.ratio / r.low) for r in (one, other)))
    over = math.hypot(*(math.log(r.high / r.ratio) for r in (one, other)))
    return Interval(estimate, estimate - under, estimate + over)
