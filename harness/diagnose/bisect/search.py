"""A bisection: confirms both ends, searches between them, and tests the boundary again."""

import shutil
from collections.abc import Callable, Container
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness.diagnose.bisect.steps import FAILED, FailureSteps, Runner, SlowdownSteps
from harness.diagnose.bisect.versions import BaseStack, Versions
from harness.results.bisection import Bisection, Boundary, Step, save_bisection
from harness.results.run import Request
from harness.shared.apps import PREFIX
from harness.util.files import locked
from harness.util.formatting import change

FLAKY_TRIES = 5
"""How often the bad end is run before it is taken to be well."""

Steps = FailureSteps | SlowdownSteps


class _WrongEndError(Exception):
    """An end is not what it was said to be."""


def bisect(
    record: Bisection,
    base: BaseStack,
    request: Request,
    versions: Versions,
    folder: Path,
    tell: Callable[[Step], None],
) -> None:
    """Fill the record in, and save it after each step."""

    def note(step: Step) -> None:
        record.steps.append(step)
        save_bisection(record, folder)
        tell(step)

    with ExitStack() as stack:
        stack.enter_context(locked(folder / "bisect", 0))
        record.steps.clear()  # their runs are reused, so they are quickly taken again
        save_bisection(record, folder)
        runner = Runner(base, request, versions.build, folder, note)
        try:
            steps = _confirm_ends(runner, versions.names[0], versions.names[-1])
            record.case = (steps.failure if isinstance(steps, FailureSteps) else steps.benchmark).id
            record.culprits = _search(steps, versions)
            first = record.culprits[0]
            record.last_good, record.first_bad = first.last_good, first.first_bad
            record.summary = " ".join(map(_describe, record.culprits))
        except _WrongEndError as error:
            record.summary = str(error)
        record.finished = True
        save_bisection(record, folder)
        shutil.rmtree(base.folder, ignore_errors=True)


def _confirm_ends(runner: Runner, good: str, bad: str) -> Steps:
    """Find the fault that the bad end has and the good one lacks. Raises _WrongEndError."""
    for number in range(FLAKY_TRIES):
        if isinstance(run := runner.run(bad, number), str):
            runner.note(Step(bad, "skipped", run))
            raise _WrongEndError(f"The bad end, {bad}, cannot be tested: {run.rstrip('.')}.")
        failures = [case for case in run.cases if case.outcome in FAILED and case.message]
        failures.sort(key=lambda case: case.outcome in ("flaky", "known-failure"))
        for failure in failures[:10]:
            steps = FailureSteps(runner, failure)
            if failure.outcome == "flaky" or number or steps.judge(bad) == "good":
                steps.allow_for_flakiness(bad)
            if steps.judge(good) == "good" and steps.judge(bad, again=steps.repeats > 1) == "bad":
                return steps
        has_results = run.benchmarks or any(case.suite.startswith(PREFIX) for case in run.cases)
        if has_results and not number and (changed := _change_of_results(runner, good, bad)):
            return changed
        if run.benchmarks and not number and (slowdown := _slowdown(runner, good, bad)):
            return slowdown
        if failures:
            raise _WrongEndError(f"The good end, {good}, does not pass {failures[0].id}.")
        if has_results or not run.cases:
            break
    runner.note(Step(bad, "good", run=runner.name_of(bad)))
    raise _WrongEndError(f"The bad end, {bad}, has no failure, and no regression from {good}.")


def _change_of_results(runner: Runner, good: str, bad: str) -> FailureSteps | None:
    run = runner.run(bad, 0, good)
    cases = [] if isinstance(run, str) else run.cases
    for case in (case for case in cases if case.oracle and case.outcome == "failed"):
        steps = FailureSteps(replace(runner, oracle=good), case)
        if steps.judge(good) == "good":
            return steps
    return None


def _slowdown(runner: Runner, good: str, bad: str) -> SlowdownSteps | None:
    if isinstance(run := runner.run(bad, 0, good), str):
        runner.note(Step(good, "skipped", run))
        raise _WrongEndError(f"The good end, {good}, cannot be tested: {run.rstrip('.')}.")
    if not (regressed := [b for b in run.benchmarks if b.verdict == "regression"]):
        return None
    steps = SlowdownSteps(runner, max(regressed, key=lambda benchmark: benchmark.ratio or 0))
    steps.begin(good, bad)
    return steps


def _search(steps: Steps, versions: Versions) -> list[Boundary]:
    names, found = versions.names, []
    yanked = {place for place, name in enumerate(names) if name in versions.yanked}
    for first, last in find_steps(
        len(names), lambda a, b: steps.worsened(names[a], names[b]), yanked
    ):
        good, bad = names[first], names[last]
        if last == first + 1 and (inside := versions.inside(good, bad)):
            found += _search(steps, inside)
        elif steps.worsened(good, bad, again=True):
            found.append(Boundary(good, bad, names[first + 1 : last], steps.ratio(good, bad)))
    # If no boundary holds, it came gradually or is not repeatable.
    return found or [Boundary(names[0], names[-1], names[1:-1])]


def _describe(found: Boundary) -> str:
    size = f" ({change(found.ratio)})" if found.ratio else ""
    if not found.untested:
        return (
            f"The first bad one is {found.first_bad}{size}; the last good one is {found.last_good}."
        )
    between = ", ".join(found.untested[:10])
    if len(found.untested) > 10:
        between += " and others"
    return (
        f"It came after {found.last_good} and by {found.first_bad}{size}. "
        f"These could not be told apart: {between}."
    )


Worsened = Callable[[int, int], bool | None]
"""Whether the fault is worse at the second place than at the first. None if that is untestable."""


def find_steps(
    count: int, worsened: Worsened, last_resort: Container[int] = ()
) -> list[tuple[int, int]]:
    """The last good and first bad place of each step, given that there is one between the ends.

    Any places between the two of a step are untestable. Those in `last_resort` are tried only when
    nothing else is left of a gap.
    """
    untestable: set[int] = set()

    def search(good: int, bad: int) -> list[tuple[int, int]]:
        between = [place for place in range(good + 1, bad) if place not in untestable]
        if not (places := [place for place in between if place not in last_resort] or between):
            return [(good, bad)]
        middle = places[len(places) // 2]
        if (already := worsened(good, middle)) is None:
            untestable.add(middle)
            return search(good, bad)
        if not already:
            return search(middle, bad)
        return search(good, middle) + (search(middle, bad) if worsened(middle, bad) else [])

    return search(0, count - 1)
