"""Makes a run's rota from the project's history."""

from dataclasses import replace
from pathlib import Path

from harness.config.plan import Plan
from harness.history.last_results import LastResult, last_results
from harness.history.store import ANY_PURPOSE, History, Query
from harness.results.run import Request, Turn, load_run
from harness.runner.journal import Journal
from harness.runner.rota import Rota
from harness.shared.fingerprint import Fingerprint
from harness.util.times import utc


def rota_of(request: Request, plan: Plan, stack: Fingerprint, journal: Journal) -> Rota:
    """Decide which tests wait. Only runs that began earlier count, so resuming changes nothing."""
    state = journal.state
    if not (state.limit or plan.samples):
        return Rota({})
    staged = {suite.name: tuple(suite.paths) for suite in state.staged.records}
    suites = {
        name: replace(plan.suites[name], root=Path(root), scopes=staged[name])
        for name, root in state.staged.roots.items()
    }
    history = History.of(request, journal.folder, Path(request.base or journal.folder))
    earlier = history.find(Query(before=utc(state.started), purposes=ANY_PURPOSE))
    primitives = next(filter(None, (past.head.app_primitives for past in earlier)), [])
    if request.purpose == "old stack" and state.limit:
        last = _of_new_stack(journal.folder.parent)
    else:
        last = last_results(history, stack, suites, state.started)
    tests = {target.partition("::")[2] for target in request.targets} - {""}
    named = [scope for scope in plan.scopes if scope.partition("::")[2] in tests]
    return Rota(suites, last, bool(state.limit), plan.samples, primitives, named)


def _of_new_stack(folder: Path) -> dict[str, LastResult]:
    """For an upgrade's old stack: what failed on the new one comes first, and then all else that
    ran there. What waited there comes last."""
    new = load_run(folder)
    return {
        case.id: LastResult(
            case.suite,
            Turn(date=new.started if case.waiting else ""),
            case.duration,
            urgent=case.outcome not in ("passed", "skipped", "not-run"),
            after_others=case.after_others,
        )
        for case in new.cases
    }
