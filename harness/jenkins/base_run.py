"""Finds the run of a target branch that a pull request is compared with."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from harness.config.plan import Plan
from harness.history.store import MERGED, History, Query
from harness.results.run import Run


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
