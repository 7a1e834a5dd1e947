"""Finds the tests that used to pass, and are now skipped or gone."""

from collections.abc import Iterable
from dataclasses import replace

from harness.ids import Scopes, comes_and_goes, own_or_lent, within
from harness.results import FAILING, Case, Loss, Run
from harness.signature import headline


def find_losses(run: Run, earlier: Iterable[Run]) -> list[Loss]:
    """`earlier` is newest first, and is read only as far as a run that reached all its tests."""
    cases = {case.id: case for case in run.cases}
    unavailable = Scopes(path for suite in run.suites if suite.unavailable for path in suite.paths)
    losses = []
    for loss in _last_passes(earlier).values():
        case = own_or_lent(loss.id, cases)
        if case and case.outcome == "skipped":
            losses.append(replace(loss, now="skipped", reason=headline(case.message)))
        elif not (case or run.stopped or unavailable.hold(loss.id) or comes_and_goes(loss.id)):
            losses.append(replace(loss, now="gone", reason=""))
    return sorted(losses, key=lambda loss: loss.id)


def _last_passes(earlier: Iterable[Run]) -> dict[str, Loss]:
    """What each test would be if it were lost. One that was lost before stays so."""
    passes: dict[str, Loss] = {}
    settled: set[str] = set()
    for run in earlier:
        passes.update((loss.id, loss) for loss in run.lost if loss.id not in settled)
        for case in run.cases:
            if case.outcome in ("passed", "flaky") and case.id not in settled and "::" in case.id:
                passes[case.id] = Loss(case.id, "gone", run.id, run.started)
        if reached_everything(run):
            break
        settled.update(passes, (case.id for case in run.cases if case.outcome != "not-run"))
    return passes


def reached_everything(run: Run) -> bool:
    unavailable = any(suite.unavailable for suite in run.suites)
    return not (run.stopped or unavailable or any(map(_hides_tests, run.cases)))


def _hides_tests(case: Case) -> bool:
    broken_file = "::" not in case.id and case.outcome in (*FAILING, "known-failure")
    return broken_file or case.outcome == "not-run"


def losses_since_base(run: Run, base: Run) -> list[Loss]:
    """A base run may have been asked for more, so only what this run selects can be gone."""
    paths = [path for suite in run.suites for path in suite.paths]
    alike = (base.size, base.request.keyword) == (run.size, run.request.keyword)
    return [
        loss
        for loss in find_losses(run, [replace(base, lost=[])])
        if loss.now == "skipped" or (alike and any(within(loss.id, path) for path in paths))
    ]
