"""Finds the tests that used to pass, and are now skipped, gone, or excused by a bundled entry."""

from collections.abc import Iterable
from dataclasses import replace

from harness.results.run import FAILING, Case, Loss, Run
from harness.shared.ids import Scopes, own_or_enclosing
from harness.shared.signature import headline


def find_losses(run: Run, earlier: Iterable[Run]) -> list[Loss]:
    """The run's lost tests. `earlier` is newest first, and is read up to its first complete run."""
    cases = {case.id: case for case in run.cases}
    unavailable = Scopes(path for suite in run.suites if suite.unavailable for path in suite.paths)
    losses = []
    for loss in _last_passes(earlier).values():
        case = own_or_enclosing(loss.id, cases)
        if case and case.outcome == "skipped":
            losses.append(replace(loss, now="skipped", reason=headline(case.message)))
        elif case and case.unreviewed and case.outcome == "known-failure":
            if not run.searches.role(loss.id):
                losses.append(replace(loss, now="unreviewed", reason=case.note))
        elif not (
            case or run.stopped or unavailable.hold(loss.id) or run.searches.may_be_absent(loss.id)
        ):
            losses.append(replace(loss, now="gone", reason=""))
    return sorted(losses, key=lambda loss: loss.id)


def _last_passes(earlier: Iterable[Run]) -> dict[str, Loss]:
    """A potential Loss for each test whose latest result was a pass, or that was already lost."""
    passes: dict[str, Loss] = {}
    settled: set[str] = set()
    for run in earlier:
        passes.update((loss.id, loss) for loss in run.lost if loss.id not in settled)
        for case in (case for case in run.cases if not run.searches.may_be_absent(case.id)):
            if case.outcome in ("passed", "flaky") and case.id not in settled and "::" in case.id:
                passes[case.id] = Loss(case.id, "gone", run.id, run.started)
            elif case.waiting and case.waiting.passed and case.id not in settled:
                passes[case.id] = Loss(case.id, "gone", case.waiting.run, case.waiting.date)
        if _is_complete(run):
            break
        settled.update(passes, (case.id for case in run.cases if case.outcome != "not-run"))
    return passes


def _is_complete(run: Run) -> bool:
    unavailable = any(suite.unavailable for suite in run.suites)
    return not (run.stopped or unavailable or any(map(_hides_tests, run.cases)))


def _hides_tests(case: Case) -> bool:
    broken_file = "::" not in case.id and case.outcome in (*FAILING, "known-failure")
    return broken_file or (case.outcome == "not-run" and not case.waiting)


def losses_since_base(run: Run, base: Run) -> list[Loss]:
    """The tests lost since the base run. Only those that this run selects can be gone."""
    selections = [(r.size, r.request.filters, r.request.seed) for r in (base, run)]
    alike, scopes = selections[0] == selections[1], Scopes(run.scopes)
    return [
        loss
        for loss in find_losses(run, [replace(base, lost=[])])
        if loss.now != "gone" or (alike and scopes.hold(loss.id))
    ]
