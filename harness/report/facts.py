"""Plain-text descriptions of a run, shared by the terminal, Markdown, page and tickets."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

from harness.analysis.errors import plain_headline as plain_headline
from harness.results.explanation import Explanation
from harness.results.run import (
    DECISIONS,
    PASSING_TIMINGS,
    Benchmark,
    Case,
    Cost,
    Loss,
    Run,
    TimingVerdict,
)
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import file_of
from harness.shared.messages import Outcome
from harness.util.formatting import change, count, duration, interval
from harness.util.times import utc

_URGENCY = ("regression", "inconclusive", "missing", "new", "improved", "pass")


def verdict(run: Run) -> str:
    word = DECISIONS[run.verdict] if run.purpose == "upgrade" else run.verdict
    if run.request.compile_for and run.verdict == "pass":
        word = "compiled"
    return f"{word.upper()}, WAIVED" if run.waiver else word.upper()


def unchecked(run: Run) -> str:
    """The end of the verdict's line: the share that ran, and what a pass did not check."""
    parts = [f"suite {suite.name}" for suite in run.suites if suite.unavailable]
    if new := sum(benchmark.ratio is None for benchmark in run.benchmarks):
        parts.append(f"the speed of {count(new, 'benchmark')}")
    parts += run.unchecked
    if run.request.compile_for:
        parts = ["any value", f"any speed on the {run.request.compile_for}"]
    said = [share(run)]
    if parts and run.verdict == "pass":
        said.append(f"not checked: {' and '.join(parts)}")
    return f" ({'; '.join(filter(None, said))})" if any(said) else ""


def waiver(run: Run) -> str:
    assert run.waiver
    given = run.waiver
    return (
        f"The evidence does not support this upgrade. {given.by} waived that on {given.date[:10]}: "
        f"{given.reason}"
    )


def subject(run: Run) -> str:
    """What was run and on which backend, for a title."""
    targets = run.request.targets
    asked = " ".join(targets[:3]) + (f" and {len(targets) - 3:,} more" if len(targets) > 3 else "")
    if run.purpose != "upgrade":
        return f"{asked or 'A run'} on {run.stack.backend}"
    old = f"run {run.upgrade.old_run}" if run.upgrade and run.request.recorded else "a run"
    old = f"'{run.request.against}'" if run.request.against else old
    return f"Upgrade from {old} to '{run.stack.name}' on {run.stack.backend}: {asked}"


def describe_stack(stack: Fingerprint) -> str:
    parts = [f"Stack '{stack.name}' on {stack.backend}"]
    if stack.devices:
        many = f"{len(stack.devices)} x " if not stack.on_cpu else ""
        parts[0] += f" ({many}{stack.hardware})"
    if version := stack.packages.get("jax"):
        modified = f" ({count(len(stack.jax_modified), 'file')} modified)"
        parts.append(f"jax {version}{modified if stack.jax_modified else ''}")
    if stack.plugin:
        parts.append(" ".join(stack.plugin.values()))
    return ", ".join(parts)


def driver_alert(run: Run) -> str:
    if not run.driver_changes:
        return ""
    since = "" if run.upgrade else f" since {run.previous or 'the baseline'}"
    return f"The driver has changed{since}: {'; '.join(run.driver_changes)}."


def tally(cases: Iterable[Case]) -> str:
    """Such as `12 passed, 1 failed`."""
    counted = (case for case in cases if not case.waiting or "::" in case.id)
    counts = Counter("waiting" if case.waiting else case.outcome for case in counted)
    return _tally(counts, [*get_args(Outcome), "waiting"]) or "no tests"


def share(run: Run) -> str:
    """For the verdict's line: how much of its tests the run covered, if some wait."""
    if (found := run.share) is None:
        return ""
    percent = min(int(100 * found.fraction), 99) or "under 1"
    parts = [f"{percent}% of {count(found.tests, 'test')} ran"]
    if found.unseen_files:
        parts = [f"{'about ' if found.fraction >= 0.01 else ''}{percent}% of the tests ran"]
    never = ((found.never_run, "test"), (found.unseen_files, "whole file"))
    if names := " and ".join(count(number, noun) for number, noun in never if number):
        parts.append(f"{names} never ran on this stack")
    if found.oldest and utc(run.started):
        age = datetime.fromisoformat(utc(run.started)) - datetime.fromisoformat(found.oldest)
        hours = age.total_seconds() / 3600
        old = count(round(hours / 24), "day") if hours >= 20 else duration(round(hours * 60) * 60)
        parts.append(f"the oldest result is {old if hours >= 1 / 60 else 'under a minute'} old")
    if found.runs:
        parts.append(f"all get a turn in about {count(found.runs, 'run')}")
    return "; ".join(parts)


def not_tried(run: Run) -> list[str]:
    """For each suite, how many tests waited, and how many files were not even collected."""
    lines = []
    for suite in run.suites:
        waiting = [case for case in run.cases if case.waiting and case.suite == suite.name]
        tests = [case for case in waiting if "::" in case.id]
        files = {case.id for case in waiting if "::" not in case.id}
        files -= {file_of(case.id) for case in tests}
        parts = [
            count(len(found), noun)
            for found, noun in ((tests, "test"), (files, "whole file"))
            if found
        ]
        if parts:
            lines.append(f"{' and '.join(parts)} of {suite.name}")
    return lines


def timing_tally(run: Run) -> str:
    verdicts = Counter[str](benchmark.verdict for benchmark in run.benchmarks)
    return _tally(verdicts, get_args(TimingVerdict)) or "none timed"


def timings_proved(run: Run) -> str:
    """What the timings show as a whole, and how far those without a verdict are bounded."""
    if (tier := run.tier_timing) is None:
        return ""
    said = [
        f"The geometric mean of the changes is {change(tier.ratio)} "
        f"({interval(tier.low, tier.high)})."
    ]
    counted = [benchmark for benchmark in run.benchmarks if benchmark.decides]
    if unsettled := [b for b in counted if b.verdict == "inconclusive"]:
        within = sum(benchmark.verdict in PASSING_TIMINGS for benchmark in counted)
        said.append(f"{within} of {count(len(counted), 'benchmark')} proved to be within bounds.")
        if (most := max(benchmark.high or math.inf for benchmark in unsettled)) < 2:
            said.append(f"No inconclusive one is more than {most - 1:.1%} slower.")
    return " ".join(said)


def _tally(counts: Counter[str], order: Iterable[str]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in order if counts[name])


def worst_first(run: Run) -> list[Benchmark]:
    return sorted(run.benchmarks, key=lambda b: (_URGENCY.index(b.verdict), -(b.ratio or 0), b.id))


def label(benchmark: Benchmark) -> str:
    """A benchmark's verdict, marked if it does not count towards the run's."""
    cost = benchmark.deciding_cost
    verdict = f"{benchmark.verdict} in {cost.name}" if cost else benchmark.verdict
    if benchmark.advisory:
        verdict += " (advisory)"
    if benchmark.outside:
        return f"{verdict} (machine)"
    return f"{verdict} (base too)" if benchmark.inherited else verdict


def figures(benchmark: Benchmark) -> Benchmark | Cost:
    """What has the ratio, interval and threshold that go with a benchmark's verdict."""
    return benchmark.deciding_cost or benchmark


def factors(benchmark: Benchmark) -> list[str]:
    """A line for each of a benchmark's comparisons, if it had several."""
    return [
        f"{factor.name}: {change(factor.ratio)} ({interval(factor.low, factor.high)})"
        for factor in benchmark.factors
    ]


def explanations(run: Run) -> list[tuple[Explanation, list[str]]]:
    """Each different explanation, with the ids that it was found for."""
    found: dict[tuple[str, str], tuple[Explanation, list[str]]] = {}
    members: list[Case | Benchmark] = [*run.cases, *run.benchmarks]
    for member in members:
        if cause := member.cause:
            found.setdefault((cause.summary, cause.workaround), (cause, []))[1].append(member.id)
    return sorted(found.values(), key=lambda item: (not item[0].layer, -len(item[1])))


def references(run: Run) -> str:
    """What the benchmarks were compared with: a baseline, a reference stack, or neither."""
    parts = [f"against {run.baseline}"] if run.baseline else []
    cores = {pair.cores for benchmark in run.benchmarks for pair in benchmark.pairs}
    where = f" on {count(min(cores), 'core')}" if cores and run.stack.on_cpu else ""
    if run.kept_pairs:
        parts[0] += f", paired with its kept stack{where}"
    if run.against:
        parts.append(f"paired with {_reference(run.against)}{where}")
    return ", and ".join(parts) or "not gated, for lack of a baseline"


def _reference(stack: Fingerprint) -> str:
    return " and ".join(stack.installed) or f"stack '{stack.name}'"


def stack_differences(run: Run) -> Iterator[tuple[str, list[str]]]:
    """A title and the list of changes, for each stack that this run's was compared with."""
    if run.outside_changes:
        yield "Outside the stack, since the baseline", run.outside_changes
    if run.upgrade:
        yield "From the old stack to the new", run.upgrade.changes
        return
    if run.previous_changes:
        yield f"Stack since the last run, {run.previous}", run.previous_changes
    if run.baseline:
        yield "Stack since the baseline", run.stack_changes
    if run.against:
        yield f"From {_reference(run.against)} to this one", run.against_changes


def differences(run: Run) -> list[tuple[str, list[str]]]:
    """A title and the tests, for each kind of changed outcome. Only upgrades have all kinds."""
    kinds = []
    if upgrade := run.upgrade:
        kinds = [
            ("Newly broken", upgrade.newly_broken),
            ("Failing, with no outcome on the old stack", upgrade.untried),
            ("Already broken", upgrade.already_broken),
            ("Newly a known failure", upgrade.newly_known),
            ("Fixed", upgrade.fixed),
        ]
    for title, now in (
        ("Newly skipped", "skipped"),
        ("Vanished", "gone"),
        ("Newly excused by the bundled known failures", "unreviewed"),
    ):
        kinds.append((title, [_loss(loss, run) for loss in run.lost if loss.now == now]))
    return kinds


def _loss(loss: Loss, run: Run) -> str:
    details = [loss.reason[:200], "" if run.upgrade else f"passed in {loss.passed_in}"]
    return loss.id + (f" ({'; '.join(filter(None, details))})" if any(details) else "")


def accept_command(folder: str, *, tests_only: bool) -> str:
    only = " --only tests" if tests_only else ""
    return f'harness baseline accept {folder}{only} --reason "..."'
