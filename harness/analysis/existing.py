"""Tells a search's new findings from the faults that the baseline's stack has too."""

from collections.abc import Mapping
from dataclasses import replace

from harness.results.records import FindingCompared, ReplayWanted
from harness.results.run import FAILING, Case, Request, Run
from harness.shared.searches import Searches


def is_compared(case_id: str, request: Request, searches: Searches) -> bool:
    """Whether a failing case is a finding to try on another stack.

    Not in an upgrade, whose old stack runs them all anyway. Nor if a target names the case, since
    the command that reproduces a finding must fail.
    """
    if request.purpose == "old stack" or request.is_live_upgrade or request.recording:
        return False
    test = case_id.rpartition("::")[2]
    named = any(target.endswith(f"::{test}") for target in request.targets)
    return searches.is_finding(case_id) and not named


def with_existing(
    run: Run, compared: Mapping[str, FindingCompared], replay: ReplayWanted | None
) -> Run:
    """Mark each finding as existing, leave it as a fault, or mark it as undecided."""
    doubt = _doubt_of_replay(run, replay) if replay else ""

    def judged(case: Case) -> Case:
        if case.outcome not in FAILING or not is_compared(case.id, run.request, run.searches):
            return case
        found = compared.get(case.id) or FindingCompared(
            case.id, "unknown", "The run ended before it was tried on another stack."
        )
        note = " ".join(filter(None, [found.note, doubt if found.result == "shared" else ""]))
        case = replace(case, note=f"{note} {case.note}".strip())
        if found.result == "shared" and not doubt:
            return replace(case, outcome="existing", underlying=case.outcome, unconfirmed=False)
        return replace(case, undecided=found.result != "new")

    return replace(run, cases=list(map(judged, run.cases)))


def _doubt_of_replay(run: Run, replay: ReplayWanted) -> str:
    """Why a finding on both stacks may still be new, as with a new driver; or '' if the programs
    that passed in earlier runs still pass."""
    replays = [c for c in run.cases if run.searches.role(c.id) == "replay"]
    replayed = [c for c in run.cases if run.searches.role(c.id) == "replayed"]
    if any(case.outcome != "passed" for case in replayed):
        return f"But {replay.why}, and a program that passed before fails now."
    if not replays or any(case.outcome != "passed" for case in replays):
        return f"But {replay.why}, and no program that passed before could be run again."
    return ""
