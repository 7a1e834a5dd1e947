"""All that a run has measured of one benchmark."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from harness.gate.controls import calm_blocks
from harness.results.records import Measure
from harness.results.run import Pair, Sample
from harness.shared.messages import Timing

# Pairing is given up after the reference has failed a benchmark this often.
MAX_REFERENCE_FAILURES = 2


@dataclass
class Evidence:
    samples: list[Sample] = field(default_factory=list)
    pairs: dict[Measure, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    untimed: dict[Measure, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    """Each time that a reference gave no timing: `lacks` or `failed`, and why."""
    reference_ended_early: int = 0
    """How often the reference's process died in an earlier benchmark of the same pair."""
    candidate_untimed: bool = False
    """A reference timed it in a pair where this stack did not."""
    out_of_memory: bool = False
    """Two workers do not fit its device."""
    seconds: dict[Measure, float] = field(default_factory=dict)
    """How long one more measurement of each kind would take."""
    timings: list[Timing] = field(default_factory=list)
    """What each of the candidate's workers sent."""
    reference_sources: dict[str, str] = field(default_factory=dict)
    """The digest of each of the suite's files that the reference stack imported."""
    returned: dict[Measure, str] = field(default_factory=dict)
    """The digest of what it returned on the other side of each kind of pair."""

    edited: str = ""
    """One of its files that differs from the baseline's, or ''."""
    bundled: bool = False
    """Its source comes with the harness."""
    kept: bool = False
    """Its baseline's kept stack is at hand."""
    kept_samples: list[Sample] = field(default_factory=list)
    screens: list[Sample] = field(default_factory=list)
    """Brief timings of the kept stack with the controls, taken in its first pairs."""
    outside_changes: dict[str, None] = field(default_factory=dict)
    """What has changed since the baseline among the things that are not kept."""

    @property
    def bundled_edit(self) -> str:
        return self.edited if self.bundled else ""

    @property
    def entries(self) -> list[dict[str, Any]]:
        """pytest-benchmark's entry from each unpaired process, or else from each paired one."""
        unpaired = [timing for timing in self.timings if not timing.sample.is_paired]
        cores = self.timings[0].sample.cores if self.timings else 0
        return [t.entry for t in unpaired or self.timings if unpaired or t.sample.cores == cores]

    @property
    def blocks(self) -> list[list[float]]:
        """The blocks of rounds of all its samples, to fit the controls to."""
        return [block for t in self.timings if not t.sample.is_paired for block in t.blocks]

    def can_measure(self, measure: Measure) -> bool:
        """Whether that measure's reference may still give a timing."""
        outcomes = [outcome for outcome, _ in self.untimed.get(measure, ())]
        return "lacks" not in outcomes and len(outcomes) < MAX_REFERENCE_FAILURES

    def count(self, measure: Measure) -> int:
        samples = {
            Measure.STORED_TIMINGS: self.samples,
            Measure.OUTSIDE_THE_STACK: self.kept_samples,
        }
        return len(samples[measure] if measure in samples else self.pairs.get(measure, ()))

    @property
    def processes(self) -> int:
        """How many of the candidate's processes have run it, whether or not that gave a pair."""
        paired = [
            len(found)
            for by_measure in (self.pairs, self.untimed)
            for measure, found in by_measure.items()
            if measure != Measure.OUTSIDE_THE_STACK
        ]
        return len(self.samples) + sum(paired) + self.reference_ended_early


def sample_of(timing: Timing) -> Sample:
    """The Sample of an unpaired process."""
    sample = Sample(**vars(timing.sample))
    if not timing.blocks:
        return sample
    seconds, *controls = map(fmean, zip(*calm_blocks(timing.blocks), strict=True))
    return replace(sample, seconds=seconds, controls=list(map(_rounded, controls)))


def screen_of(timing: Timing) -> Sample | None:
    """The brief timing that a paired worker took with the controls, if it took one."""
    if not timing.blocks:
        return None
    seconds, *controls = map(fmean, zip(*timing.blocks, strict=True))
    return Sample(seconds, fmean(controls), method="mean", cores=1, controls=controls)


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")
