"""Which comparisons each benchmark gets, what it needs measured next, and its verdict."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from harness.config.settings import GateConfig
from harness.gate import past
from harness.gate.advice import more_time
from harness.gate.against_kept import first_measure, judge_kept, wants_screen
from harness.gate.baseline import Baseline, BaselineEntry
from harness.gate.comparisons import GROSS_SLOWDOWN, THREADING_THRESHOLD, Judgement, Limits
from harness.gate.controls import fit_weights, machine_slower
from harness.gate.evidence import Evidence
from harness.gate.paired import typical_times
from harness.gate.past import EarlierSittings, StoredTimings
from harness.gate.statistics import LOOKS, TimingResult, typical
from harness.gate.tier import judge_tier, with_proof_of_tier
from harness.results.changes import stack_changes
from harness.results.records import Measure
from harness.results.run import PASSING_TIMINGS, Benchmark, Cost
from harness.shared.apps import is_ungated
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import matches, within


@dataclass(frozen=True)
class Gate:
    """The rules for timings, given a baseline, a reference stack's fingerprint, both or neither."""

    settings: GateConfig
    baseline: Baseline | None = None
    against: Fingerprint | None = None
    nearest: Mapping[str, Baseline] = field(default_factory=dict)
    """By file name, the baselines that nearly fit: for other cores, or the other precision."""
    all_cores: bool = False
    """Whether pinned pairs are to be repeated on all cores."""
    node: str = ""
    """The key of the node that does the timing."""
    nights: Callable[[], EarlierSittings] = EarlierSittings
    """Reads what earlier runs have timed of the kept stack."""

    @functools.cached_property
    def recorded(self) -> dict[str, StoredTimings]:
        """Each benchmark's timings in the baseline."""
        return past.recorded(self.baseline, self.node) if self.baseline else {}

    @functools.cached_property
    def pasts(self) -> dict[str, StoredTimings]:
        """For each benchmark, the stored timings that best show a change outside the stack."""
        return past.best(self.recorded, self.nights())

    def stored(self, name: str) -> BaselineEntry | None:
        return self.baseline.benchmarks.get(name) if self.baseline else None

    def is_advisory(self, name: str) -> bool:
        return is_ungated(name) or any(_names(pattern, name) for pattern in self.settings.advisory)

    def threshold(self, name: str) -> float:
        """The slowdown allowed. The longest pattern that names the benchmark decides."""
        thresholds = self.settings.thresholds
        patterns = [pattern for pattern in thresholds if _names(pattern, name)]
        return thresholds[max(patterns, key=len)] if patterns else self.settings.threshold

    def main_pair(self, name: str, evidence: Evidence) -> Measure | None:
        """The pair with its kept stack if that can run, or else with the reference, if any."""
        if self.stored(name) and evidence.kept and evidence.can_measure(first_measure(evidence)):
            return first_measure(evidence)
        return Measure.REFERENCE_STACK if self.against else None

    def uses_kept(self, name: str, evidence: Evidence) -> bool:
        return self.main_pair(name, evidence) not in (None, Measure.REFERENCE_STACK)

    def first_pair(self, name: str, evidence: Evidence) -> Measure | None:
        """The kind of pair that a benchmark starts with; None if it starts with a sample."""
        measure = self.main_pair(name, evidence)
        return None if measure == Measure.REFERENCE_STACK and self.stored(name) else measure

    def wants_screen(self, name: str, evidence: Evidence) -> bool:
        recorded = self.recorded.get(name)
        return recorded is not None and wants_screen(recorded, evidence, self.threshold(name))

    def next_measure(self, name: str, evidence: Evidence, count: int) -> Measure | None:
        """What to measure next, or None if that cannot help. There are `count` benchmarks."""
        judged = list(self._judgements(name, evidence, count))
        # A benchmark that has regressed gets only the first few of its other measures.
        failed = any(j.verdict == "regression" and not (j.wants_more or j.outside) for j in judged)
        wanted = [j.measure for j in judged if j.wants_more and evidence.can_measure(j.measure)]
        first = [measure for measure in wanted if evidence.count(measure) < LOOKS[0]]
        return next(iter(first or ([] if failed else wanted)), None)

    def benchmark(self, name: str, evidence: Evidence, count: int) -> Benchmark:
        """The benchmark's record, with the verdict on the evidence so far."""
        found = self._measured(name, evidence)
        judged = list(self._judgements(name, evidence, count))
        if any(j.result for j in judged):
            found = self._with_verdict(found, judged, evidence)
        elif near := self._near(name):
            found = replace(found, verdict="inconclusive", reason=self._nearly_fits(name, near[0]))
        elif self.uses_kept(name, evidence):
            found = replace(found, verdict="inconclusive", reason="no pair gave a timing")
        elif self.stored(name):
            reason = "no process could time it on as many cores as its baseline had"
            found = replace(found, verdict="inconclusive", reason=reason)
        if evidence.kept and not self.uses_kept(name, evidence):
            why = evidence.untimed[first_measure(evidence)][-1][1]
            unused = f"its kept stack cannot run it ({why}), so it has only stored timings"
            found = replace(found, reason="; ".join(filter(None, [unused, found.reason])))
        untimed = evidence.untimed.get(Measure.REFERENCE_STACK)
        if untimed and found.verdict in ("new", "inconclusive"):
            outcome, why = untimed[-1]
            verdict = "inconclusive" if outcome == "failed" else found.verdict
            found = replace(
                found, verdict=verdict, reason=f"the reference stack {outcome} it: {why}"
            )
        if not (entries := evidence.entries):
            return found
        work, unit = map(entries[0]["extra_info"].get, ("work", "unit"))
        if isinstance(work, float) and isinstance(unit, str) and found.seconds:
            found = replace(found, throughput=work / found.seconds, unit=unit)
        return replace(found, size=(entries[0]["params"] or {}).get("model_size", ""))

    def judge_all(
        self, evidence: Mapping[str, Evidence]
    ) -> tuple[dict[str, Benchmark], Cost | None]:
        """Each benchmark's record, and the verdict on them as a whole."""
        tier, found = self._tier(evidence), {}
        for name, own in evidence.items():
            benchmark = self.benchmark(name, own, len(evidence))
            outside = bool(own.outside_changes) and all(
                factor.verdict in PASSING_TIMINGS for factor in benchmark.factors[:1]
            )
            found[name] = with_proof_of_tier(benchmark, tier, outside=outside)
        return found, tier

    def _tier(self, evidence: Mapping[str, Evidence]) -> Cost | None:
        """The verdict on the benchmarks that count, taken together; None unless several do."""
        results, pasts, thresholds = list[TimingResult](), list[StoredTimings](), []
        for name, found in evidence.items():
            judged = [j for j in self._judgements(name, found, len(evidence)) if j.result]
            if judged and not self.is_advisory(name):
                whole = next((j for j in judged if j.total), judged[0])
                results += filter(None, [whole.total or whole.result])
                pasts += filter(None, [whole.past])
                thresholds.append(self.threshold(name))
        if len(results) < 2:
            return None
        return judge_tier(results, pasts, thresholds)

    def missing(self, name: str, reason: str) -> Benchmark:
        return replace(self._blank(name), verdict="missing", reason=reason)

    def _blank(self, name: str) -> Benchmark:
        stored = self.stored(name)
        return Benchmark(
            name,
            "new",
            threshold=self.threshold(name),
            advisory=self.is_advisory(name),
            reference_seconds=typical([s.seconds for s in stored.samples]) if stored else None,
        )

    def _measured(self, name: str, evidence: Evidence) -> Benchmark:
        """Its record without a verdict."""
        timings = sorted(evidence.timings, key=lambda timing: timing.sample.is_paired)
        own = [s.seconds for s in evidence.samples] or [e["seconds"] for e in evidence.entries]
        return replace(
            self._blank(name),
            seconds=typical(own) if own else None,
            samples=evidence.samples,
            weights=fit_weights(evidence.blocks),
            pairs=evidence.pairs.get(self.main_pair(name, evidence) or Measure.REFERENCE_STACK, []),
            kept_samples=evidence.kept_samples,
            sources=timings[0].sources if timings else {},
        )

    def _judgements(self, name: str, evidence: Evidence, count: int) -> Iterator[Judgement]:
        """Each comparison that counts towards its verdict. The first is the main one."""
        limits = Limits(self.settings, self.threshold(name), count, self.is_advisory(name))
        entry, main = self.stored(name), self.main_pair(name, evidence)
        referred = evidence.pairs.get(Measure.REFERENCE_STACK, [])
        paired = None
        if self.against and (evidence.can_measure(Measure.REFERENCE_STACK) or referred):
            paired = limits.paired(Measure.REFERENCE_STACK, referred)
        judged = [paired] if paired else []
        if entry and self.uses_kept(name, evidence):
            kept = judge_kept(self.recorded[name], lambda: self.pasts[name], evidence, limits)
            judged = [*kept, *judged]
        elif entry:
            judged = list(self._against_stored(name, paired, evidence, limits))
        yield from judged
        if not (self.all_cores and main) or any(j.verdict == "regression" for j in judged):
            return
        pinned = evidence.count(main) >= LOOKS[0] or (entry and entry.cores)
        if pinned and (
            main != Measure.REFERENCE_STACK or evidence.can_measure(Measure.REFERENCE_STACK)
        ):
            pairs = evidence.pairs
            yield limits.threading(pairs.get(Measure.ALL_CORES, []), pairs.get(main, []))

    def _against_stored(
        self, name: str, paired: Judgement | None, evidence: Evidence, limits: Limits
    ) -> Iterator[Judgement]:
        """Samples against the stored timings. If they do not pass, a reference stack decides."""
        stored = limits.stored(Measure.STORED_TIMINGS, self.recorded[name], evidence.samples)
        if evidence.bundled_edit:
            why = f"{evidence.bundled_edit} has changed with the harness; record the baseline again"
            enough = len(evidence.samples) >= LOOKS[0]
            yield replace(stored.because(why, "inconclusive"), wants_more=not enough)
        elif paired is None or stored.passes or len(evidence.samples) < LOOKS[0]:
            yield stored
        elif evidence.count(Measure.REFERENCE_STACK) < LOOKS[0]:
            yield replace(
                stored,
                wants_more=not evidence.can_measure(Measure.REFERENCE_STACK) and stored.wants_more,
            )
            yield replace(paired, result=None, optional=True)
        elif paired.passes:
            yield self._unless_blind(paired, stored, name, evidence)
        else:
            yield paired

    def _unless_blind(
        self, paired: Judgement, stored: Judgement, name: str, evidence: Evidence
    ) -> Judgement:
        """Return `paired`, which passes, unless it could miss a slowdown that `stored` shows.

        A pair cancels whatever both stacks share: the benchmark's source, its data, the driver,
        and every step that the reference has itself taken since the baseline.
        """
        assert self.baseline and self.against and stored.result
        entry, now = self.baseline.benchmarks[name], evidence.reference_sources
        if edited := [file for file, was in entry.sources.items() if now.get(file, was) != was]:
            return stored.because(
                f"{edited[0]} has changed since the baseline, which a pair cannot see; "
                "if that is meant, record the baseline again"
            )
        if changes := stack_changes(self.baseline.recordings[entry.recording].stack, self.against):
            return stored.because(
                f"it is as fast as the reference stack, but that is not the baseline's "
                f"({changes[0]}), and steps add up"
            )
        slower, _ = machine_slower(entry.samples, evidence.samples)
        unexplained = math.log(stored.result.ratio) - slower
        if stored.verdict == "regression" or unexplained > math.log(GROSS_SLOWDOWN):
            return stored.because(
                "it is as fast as the reference stack but not as its baseline, so the reference "
                "has changed too, or something that both share",
                "inconclusive",
            )
        return paired

    def _with_verdict(
        self, benchmark: Benchmark, judged: list[Judgement], evidence: Evidence
    ) -> Benchmark:
        """Give it the verdict and figures of its worst comparison, and list the others."""
        main = next(j for j in judged if j.result)
        if main.measure != Measure.STORED_TIMINGS:
            seconds, reference = typical_times(evidence.pairs[main.measure])
            benchmark = replace(benchmark, seconds=seconds, reference_seconds=reference)
        counted = [j for j in judged if j.result or not j.optional]
        worst = min(counted, key=self._severity)
        if worst.passes and (whole := next((j for j in judged if j.of_machine and j.total), None)):
            worst = (
                replace(whole, result=whole.total) if whole.total and whole.total.passes else worst
            )
        shown = worst if worst.result else main.because(_untimed(worst, evidence), "inconclusive")
        assert shown.result
        if shown.of_machine and shown.past and benchmark.seconds:  # today's pairs share the change
            benchmark = replace(benchmark, reference_seconds=benchmark.seconds / shown.result.ratio)
        result, (more, advice) = shown.result, more_time(shown, evidence, benchmark.threshold)
        return replace(
            benchmark,
            method="stored" if main.measure == Measure.STORED_TIMINGS else "paired",
            verdict=result.verdict,
            ratio=result.ratio,
            low=result.low,
            high=result.high,
            reason=result.reason + advice,
            costs=shown.costs or main.costs,
            factors=_factors(judged, benchmark.threshold),
            outside=shown.outside,
            more_seconds=more and round(more, 1),
        )

    def _severity(self, judged: Judgement) -> int:
        """The lowest decides. The stack's own faults come before the machine's."""
        if judged.outside:
            return 1
        return {"regression": 0, "inconclusive": 2}.get(judged.verdict, 4)

    def _near(self, name: str) -> list[str]:
        """The files of the baselines that have this benchmark for other cores or precision."""
        found = [file for file, other in self.nearest.items() if name in other.benchmarks]
        return [] if self.stored(name) else found

    def _nearly_fits(self, name: str, file: str) -> str:
        other = self.nearest[file]
        stack = other.recordings[other.benchmarks[name].recording].stack
        return (
            f"its baseline, {file}, is for {stack.hardware} with x64 {'on' if stack.x64 else 'off'}"
            "; run it like that, or record one like this"
        )


def _names(pattern: str, name: str) -> bool:
    return matches(name, pattern) or within(name, pattern)


def _untimed(judged: Judgement, evidence: Evidence) -> str:
    why = "".join(f" ({why})" for _, why in evidence.untimed.get(judged.measure, [])[-1:])
    return f"its comparison '{judged.measure.value}' has no timing{why}"


def _factors(judged: list[Judgement], threshold: float) -> list[Cost]:
    """Each comparison's figures, unless the benchmark's own are all that there is."""
    factors = [
        Cost(
            (Measure.OUTSIDE_THE_STACK if j.of_machine else j.measure).value,
            j.verdict,
            j.result.ratio,
            j.result.low,
            j.result.high,
            max(threshold, THREADING_THRESHOLD) if j.measure == Measure.ALL_CORES else threshold,
        )
        for j in judged
        if j.result
    ]
    return factors if len(factors) > 1 else []
