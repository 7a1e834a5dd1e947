"""The steps of a bisection. Each is a run in a folder of its own, which a second attempt reuses."""

import math
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.analysis.errors import error_of
from harness.diagnose.bisect.versions import BaseStack
from harness.report.progress import tell
from harness.results.bisection import Step
from harness.results.folder import JOURNAL, RESULTS
from harness.results.run import Benchmark, Case, DerivedStack, Request, Run, load_run
from harness.shared.ids import own_or_enclosing
from harness.shared.signature import headline
from harness.util.cache import cache_key
from harness.util.errors import UnavailableError
from harness.util.formatting import change
from harness.util.interrupts import INTERRUPTED
from harness.workflows.inputs import read_inputs
from harness.workflows.run import resume_run, start_run

MISS = 0.01
"""The chance allowed that a flaky failure does not show in a version that has it."""
MAX_REPEATS = 50
STEP_SHARE = 0.25
"""A step counts if it has this share of the logarithm of the whole slowdown."""
GATE_SECONDS = 20

FAILED = ("failed", "crashed", "timeout", "flaky", "known-failure")


@dataclass
class Runner:
    base: BaseStack
    request: Request
    build: Callable[[str], DerivedStack]
    folder: Path
    note: Callable[[Step], None]
    oracle: str = ""
    """The version whose results each is held to, if it is results that have changed."""

    def run(self, version: str, number: int = 0, against: str = "", case: str = "") -> Run | str:
        """Run the targets, or one case of them. Returns why not, if it does not build or start."""
        name, against = self.name_of(version, number, against, case), against or self.oracle
        done = (self.folder / name / RESULTS).exists()
        if done and not (run := load_run(self.folder / name)).stopped:
            return run
        tell(f"Trying {version} against {against}" if against else f"Trying {version}")
        try:
            stacks = {self._label(v): self.build(v) for v in filter(None, (version, against))}
        except UnavailableError as error:
            return f"it does not build: {error}"
        request = replace(
            self.request,
            targets=[case] if case else self.request.targets,
            stack=self._label(version),
            against=against and self._label(against),
            stacks=self.request.stacks | stacks,
            use_baseline=False,
            budget=GATE_SECONDS,
        )
        if request.site and (self.folder / name / JOURNAL).exists():  # its job may still run
            run = resume_run(self.folder / name)
        else:
            shutil.rmtree(self.folder / name, ignore_errors=True)
            run = start_run(read_inputs(self.base.config, request), self.folder / name)
        if run.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        return f"it does not start: {' '.join(run.stopped.split())[:300]}" if run.stopped else run

    def name_of(self, version: str, number: int = 0, against: str = "", case: str = "") -> str:
        against = against or self.oracle
        parts = [self._label(version), against and f"against-{self._label(against)}"]
        return "steps/" + "-".join(filter(None, [*parts, "" if case else "all", str(number + 1)]))

    def _label(self, version: str) -> str:
        plain = re.sub(r"[^a-z0-9.]+", "-", version.lower())
        # Images' names are long, and may differ at either end.
        return f"v{plain}" if len(plain) <= 40 else f"v{plain[-32:]}-{cache_key(version)[:7]}"


@dataclass
class FailureSteps:
    """Judges versions by one case's failure."""

    runner: Runner
    failure: Case
    repeats: int = 1
    """How often a version must pass to be good."""
    _tries: dict[str, int] = field(default_factory=dict)
    _results: dict[str, str] = field(default_factory=dict)

    def allow_for_flakiness(self, bad: str, tries: int = 10) -> None:
        """Find how often it fails at the bad end, and so how many passes prove a version good."""
        failed = sum(self._once(bad).result == "bad" for _ in range(tries))
        rate = max(failed - 1, 0.5) / tries  # on the safe side of the estimate
        self.repeats = min(math.ceil(math.log(MISS) / math.log1p(-rate)), MAX_REPEATS)

    def judge(self, version: str, *, again: bool = False) -> str:
        if again or version not in self._results:
            for _ in range(self.repeats):
                if (step := self._once(version)).result != "good":
                    break
            if step.result == "good" and self.repeats > 1:
                step = replace(step, detail=f"it passed {self.repeats} times")
            self.runner.note(step)
            self._results[version] = step.result
        return self._results[version]

    def worsened(self, good: str, bad: str, *, again: bool = False) -> bool | None:
        results = self.judge(good, again=again), self.judge(bad, again=again)
        return None if "skipped" in results else results == ("good", "bad")

    def ratio(self, good: str, bad: str) -> float | None:
        return None

    def _once(self, version: str) -> Step:
        number = self._tries[version] = self._tries.get(version, -1) + 1
        run = self.runner.run(version, number, case=self.failure.id)
        if isinstance(run, str):
            return Step(version, "skipped", run)
        folder = self.runner.name_of(version, number, case=self.failure.id)
        case = own_or_enclosing(self.failure.id, {case.id: case for case in run.cases})
        if (case and case.outcome == "passed") or (case is None and run.verdict == "pass"):
            return Step(version, "good", run=folder)
        said = (headline(case.message)[:300] or case.outcome) if case else "it has no such test"
        if case and case.outcome in FAILED and _signature(case) == _signature(self.failure):
            return Step(version, "bad", said, run=folder)
        return Step(version, "skipped", f"it has another outcome: {said}", run=folder)


def _signature(case: Case) -> str:
    return error_of(case.way_of_failing, case.message)[0]


@dataclass
class SlowdownSteps:
    """Judges versions by pairing one benchmark."""

    runner: Runner
    benchmark: Benchmark
    """As it regressed between the ends."""
    _ratios: dict[tuple[str, str], float] = field(default_factory=dict)

    def worsened(self, good: str, bad: str, *, again: bool = False) -> bool | None:
        whole, threshold = self._figure(self.benchmark)
        least = max(math.log1p(threshold), STEP_SHARE * math.log(whole))
        if not again:
            for (start, end), ratio in self._ratios.items():
                before = end == bad and self._ratios.get((start, good))
                if before and math.log(ratio / before) < least / 2:
                    return False  # too little is left for a second step
        run = self.runner.run(bad, int(again), good, self.benchmark.id)
        found = [] if isinstance(run, str) else [b for b in run.benchmarks if b.ratio]
        if not found:
            why = run if isinstance(run, str) else "it gave no timing"
            self.runner.note(Step(bad, "skipped", why, good))
            return None
        ratio = self._ratios[good, bad] = self._figure(found[0])[0]
        slower = math.log(ratio) > least and found[0].verdict not in ("pass", "improved")
        folder = self.runner.name_of(bad, int(again), good, self.benchmark.id)
        self.runner.note(Step(bad, "bad" if slower else "good", change(ratio), good, ratio, folder))
        return slower and (found[0].verdict == "regression" or not again)

    def ratio(self, good: str, bad: str) -> float | None:
        return self._ratios.get((good, bad))

    def begin(self, good: str, bad: str) -> None:
        ratio = self._ratios[good, bad] = self._figure(self.benchmark)[0]
        folder = self.runner.name_of(bad, 0, good)
        self.runner.note(Step(bad, "bad", change(ratio), good, ratio, folder))

    def _figure(self, found: Benchmark) -> tuple[float, float]:
        """The ratio and threshold of what regressed between the ends: run time, or a cost."""
        deciding = self.benchmark.deciding_cost
        for cost in found.costs:
            if deciding and cost.name == deciding.name:
                return cost.ratio, cost.threshold
        return found.ratio or 1.0, found.threshold
