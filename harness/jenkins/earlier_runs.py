"""Finds an earlier build's run: a pull request's base, or the run to accept as the baseline."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from harness.config.plan import Plan
from harness.history.store import MERGED, History, Query
from harness.jenkins.wheels import wheels_with_digests
from harness.results.folder import RESULTS
from harness.results.run import Run, load_head, load_run
from harness.util.errors import InputError


def find_base(store: History, plan: Plan, backend: str, stack: str = "") -> Path | None:
    """The folder of the newest run that covers the plan on this backend, or None.

    Model sizes are part of test ids, so among the runs of that same commit, one at the plan's size
    is preferred.
    """
    found = store.find(
        Query(backend, stack_name=stack, covers=plan.scopes, purposes=[*MERGED, "pull request"])
    )
    runs = store.load(past for past in found if _covers(past.head, plan))
    if (last := next(runs, None)) is None:
        return None
    past, run = last
    size, commit = plan.size(backend), run.stack.plugin.get("commit")
    if run.size == size or not commit:
        return past.folder
    same_commit = takewhile(lambda r: r[1].stack.plugin.get("commit") == commit, runs)
    return next((other for other, earlier in same_commit if earlier.size == size), past).folder


def _covers(run: Run, plan: Plan) -> bool:
    staged = replace(run, suites=[suite for suite in run.suites if not suite.unavailable])
    return not (run.stopped or staged.not_asked(plan.scopes))


def run_of_build(number: int, backend: str, stack: str, folders: list[Path], wheels: Path) -> Run:
    """The build's run, naming the saved copies of its wheels: its workspace has others by now.

    Raises InputError if the run or its wheels are gone.
    """
    # The pipeline names a run STAMP-TIER-BACKEND-BUILD, with any stack before the backend.
    paths = sorted(p for folder in folders for p in folder.glob(f"*-{backend}-{number}/{RESULTS}"))
    found = [path for path in paths if stack in ("", load_head(path).stack.name)]
    if not found:
        raise InputError(
            f"{folders[0]} has no run of build {number} on {backend}. Give the number of a build "
            "of this job that ran a tier, and the backend and stack that it ran on."
        )
    run = load_run(found[-1])
    saved = wheels_with_digests(wheels, run.stack.installed)
    if run.stack.installed and not saved:
        raise InputError(
            f"{wheels} does not have the wheels of build {number}. Give the site that it ran on, "
            "or run the tier again and accept that build."
        )
    return replace(run, request=replace(run.request, install=list(map(str, saved))))
