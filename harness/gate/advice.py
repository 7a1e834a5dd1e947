"""What to tell somebody whose timing stayed inconclusive."""

import math
from statistics import fmean

from harness.gate.comparisons import Judgement
from harness.gate.evidence import Evidence
from harness.gate.resolution import spread
from harness.gate.variation import MIN_SITTINGS
from harness.util.formatting import duration

NOISY = 2
"""With a spread of this many thresholds, even unchanged code needs dozens of pairs."""
OVERLOADED = 1.2
"""The processes that want each core, above which they wait for one another."""


def more_time(judged: Judgement, evidence: Evidence, threshold: float) -> tuple[float | None, str]:
    """How much more measuring would settle an inconclusive verdict, and the end of its reason."""
    result, measure = judged.result, judged.measure
    if result is None or result.verdict != "inconclusive":
        return None, ""
    overload = _overload(judged, evidence)
    if result.needed and measure in evidence.seconds:
        more = (result.needed - evidence.count(measure)) * evidence.seconds[measure]
        return more, f"{overload}; about {duration(more)} more would settle it"
    if result.needed is not None:
        return None, overload
    if overload:
        return None, f"{overload}, so measure again when it is quiet"
    return None, f"; {_why_undecidable(judged, evidence, threshold)}"


def _overload(judged: Judgement, evidence: Evidence) -> str:
    pairs = evidence.pairs.get(judged.measure, [])
    if pairs and (queue := fmean(pair.queue for pair in pairs)) > OVERLOADED:
        return f"; the machine was overloaded, with {queue:.1f} busy processes to a core"
    return ""


def _why_undecidable(judged: Judgement, evidence: Evidence, threshold: float) -> str:
    """What stands in the way of a verdict that no number of processes would give."""
    assert judged.result
    pairs = [] if judged.past else evidence.pairs.get(judged.measure, [])
    samples = evidence.kept_samples if judged.of_machine else evidence.samples
    if pairs:
        varying = [pair.seconds / pair.reference_seconds for pair in pairs]
    else:
        varying = [sample.seconds for sample in samples]
    if len(varying) > 1 and (noise := spread(varying)) > NOISY * threshold:
        cause = f"its {'pairs' if pairs else 'processes'} differ by {math.expm1(noise):.0%}"
        return f"{cause}, which is too noisy to settle: `harness calibrate` looks for the cause"
    if judged.past and judged.past.learnt:
        days = math.expm1(math.sqrt(judged.past.learnt.bias.value))
        cure = f"it varies by {days:.1%} from one sitting to another"
    elif judged.of_machine:
        cure = f"that takes {MIN_SITTINGS} sittings from before the change"
    elif judged.past:
        cure = "pair it with a kept stack or --against, or record the baseline again on other days"
    else:
        cure = "it is too near the threshold"
    return f"more time would not settle it: {cure}"
