"""`--last-failed`: narrows a request to what went wrong in the newest run."""

from dataclasses import replace
from pathlib import Path

from harness.config.plan import make_plan
from harness.config.settings import Config
from harness.history.store import ANY_PURPOSE, History, Query
from harness.results.run import FAILING, Request, load_run
from harness.shared.ids import exit_id
from harness.util.errors import InputError
from harness.util.files import shown


def last_failed(
    config: Config, request: Request, out: Path | None, *, seed_given: bool, stack_given: bool
) -> Request:
    """The request, narrowed to the newest run's failures and regressions within its targets.

    It takes that run's backend, card and size, its seed unless `seed_given`, and its stack and
    wheels unless `stack_given`. Raises InputError if there are none.
    """
    backend = "" if request.backend == "auto" else request.backend
    store = History.of(config, out)
    runs = store.find(Query(backend, purposes=ANY_PURPOSE))
    suites = make_plan(config, request.targets, Path(request.cwd)).suites if request.targets else {}
    runs = [p for p in runs if not suites or any(s.name in suites for s in p.head.suites)]
    if not runs:
        raise InputError(f"--last-failed found no such run in {shown(config.reports)}.")
    run = load_run(runs[0].folder)
    scopes = {exit_id(suite.name): suite.paths for suite in run.suites}
    ids = [case.id for case in run.cases if case.outcome in FAILING]
    ids += [benchmark.id for benchmark in run.benchmarks if benchmark.verdict == "regression"]
    ids = [target for name in dict.fromkeys(ids) for target in scopes.get(name, [name])]
    ids = [name for name in ids if not suites or any(s.covers(name) for s in suites.values())]
    if not ids:
        raise InputError(f"Nothing of that failed in the last run, {run.id}. Drop --last-failed.")
    if not stack_given:
        stacks = run.request.stacks | request.stacks
        request = replace(request, stack=run.request.stack, stacks=stacks)
        if not request.install:
            request = replace(request, install=run.request.install, commit=run.request.commit)
    return replace(
        request,
        targets=ids,
        backend=run.stack.backend,
        compile_for=request.compile_for or run.request.compile_for,
        size=request.size or run.size,
        seed=request.seed if seed_given else run.request.seed,
        cwd=str(config.root),
    )
