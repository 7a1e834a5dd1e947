"""What counts as the same failure or slowdown, and what counts as proof that it is cured."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Protocol

from harness.analysis.errors import error_of
from harness.diagnose.explain.group_search import Effect
from harness.gate.paired import paired_interval
from harness.gate.statistics import LOOKS
from harness.results.run import FAILING, Pair
from harness.runner.replays import replay
from harness.runner.trials import Setting, Trial, Trials
from harness.shared.programs import Program
from harness.util.formatting import change

PASSES = 3
MAX_DIFFERENCE = 1e-3
"""How far a cure of a slowdown may move a result, relative to its size."""
RESIDUE = 0.1
"""The share of a slowdown's logarithm that a cure may leave, if that is over the threshold."""


class Symptom(Protocol):
    def effect(self, setting: Setting) -> Effect:
        """One quick trial."""

    def proof(self, setting: Setting) -> str:
        """How it was proven to be cured, or '' if it was not."""


@dataclass(frozen=True)
class Failure:
    trials: Trials
    bad: Setting
    first: Trial
    """How it fails with nothing changed."""
    exact: bool = True
    """Its message repeats to the last digit."""

    def is_same(self, trial: Trial) -> bool:
        return is_same_failure(trial, self.first.outcome, self.first.message)

    def effect(self, setting: Setting) -> Effect:
        # A group that hangs is split anyway, so only one flag or pass is waited for. If the fault
        # is itself a hang, every one that is no cure would be.
        added = ",".join(setting.flags[len(self.bad.flags) :])
        patient = "," not in added and self.first.outcome != "timeout"
        trial = self.trials.run_to_the_end(setting) if patient else self.trials.run(setting)
        if trial.outcome == "passed":
            return "cured"
        # Without a pass that it needs, XLA can give other wrong values, which would hide a cure.
        unchanged = self.repeats(trial) if self.exact else self.is_same(trial)
        return "same" if unchanged else "other"

    def repeats(self, trial: Trial) -> bool:
        return _without_addresses(trial.message) == _without_addresses(self.first.message)

    def proof(self, setting: Setting) -> str:
        runs = (self.trials.run(setting, fresh=True) for _ in range(PASSES))
        if all(trial.outcome == "passed" for trial in runs) and self.is_same(
            self.trials.run(self.bad)
        ):
            return f"it passed {PASSES} times, and failed again without"
        return ""


def is_same_failure(trial: Trial, outcome: str, message: str) -> bool:
    if trial.outcome not in FAILING or trial.outcome != outcome:
        return False
    return error_of(outcome, trial.message)[0] == error_of(outcome, message)[0]


def _without_addresses(message: str) -> str:
    return re.sub(r"0x[0-9a-f]+|line \d+|\d+ s\b", "", message)


@dataclass(frozen=True)
class Slowdown:
    """A regression in the `field` of a Pair: run time, compile time or peak memory."""

    trials: Trials
    bad: Setting
    field: str
    anchor: Setting
    """What each setting is paired with: the good stack, or with none, the bad."""
    gap: float
    """The log of the bad stack's figure over the good one's."""
    target: float
    """The log of the ratio to the anchor that a cured stack has."""
    threshold: float
    cores: int
    programs: Sequence[Program] = ()
    """Those that it ran. A benchmark need not check its result, and wrong code can be fast."""

    def remaining(self, setting: Setting, *, fresh: bool = False) -> float | None:
        """The log of the slowdown that one pair shows."""
        pair = self.trials.pair(setting, self.anchor, self.cores, self.threshold, fresh=fresh)
        ratio = log_ratio(pair, self.field) if pair else None
        return None if ratio is None else ratio - self.target

    def effect(self, setting: Setting) -> Effect:
        if (left := self.remaining(setting)) is None or left > 1.25 * self.gap:
            return "other"
        return "cured" if left < self.gap / 2 else "same"

    def proof(self, setting: Setting) -> str:
        results = replay(self.trials, setting, self.programs) if setting.flags else []
        if any(result.error or result.difference > MAX_DIFFERENCE for result in results):
            return ""
        if setting.flags and not self._closes_the_gap(setting):
            return ""
        allowed, changes = max(math.log1p(self.threshold), RESIDUE * self.gap), list[float]()
        for look in LOOKS[:4]:
            while len(changes) < look:
                if (left := self.remaining(setting, fresh=not changes)) is None:
                    return ""
                changes.append(left)
            if fmean(changes) > allowed + self.gap / 4:
                break
            interval = paired_interval(changes, 1)
            if interval.estimate <= allowed and interval.high < max(allowed, self.gap / 2):
                back = self.effect(self.bad)
                left_over = change(math.exp(interval.estimate))
                return f"{left_over} was left in {look} pairs" if back != "cured" else ""
        return ""

    def _closes_the_gap(self, setting: Setting) -> bool:
        """Whether the stacks are alike once both have these flags. Turning optimization off
        shortens any compilation, and so says nothing of why this one grew."""
        if self.anchor is self.bad:
            return self.field not in ("compile_seconds", "first_call_seconds")
        both = replace(self, anchor=self.anchor.with_flags(*setting.flags))
        gaps = [gap for _ in range(LOOKS[0]) if (gap := both.remaining(setting)) is not None]
        # A flag that the good stack refuses cannot have helped it.
        return not gaps or fmean(gaps) < self.gap / 2


def log_ratio(pair: Pair, field: str) -> float | None:
    new, old = getattr(pair, field), getattr(pair, f"reference_{field}")
    return math.log(new / old) if new and old else None
