"""From a test's attempts to its one outcome, and to the attempt that it still needs.

A failed test is *retried* once, alone. If that passes, the tests of its first process are
*replayed* in order, to see whether it depends on them. If it does not, it is *repeated*, to find
how often it fails.
"""

from dataclasses import dataclass, replace

from harness.analysis.errors import is_disk_error
from harness.analysis.known import KnownFailures
from harness.results.records import Attempt, Stage
from harness.runner.device_needs import wants_more_devices
from harness.runner.state import CaseState, RunState
from harness.shared.ids import file_of
from harness.shared.messages import Outcome

# A flaky test fails one replay by chance as often as it fails at all; it seldom fails two.
REPLAYS = 2
# A test that fails only sometimes is repeated up to so many attempts, or seconds of them.
ATTEMPTS = 10
REPEAT_SECONDS = 120
_NOT_RETRIED = "The run stopped before it was tried again, so it may be flaky."


@dataclass(frozen=True, slots=True)
class CaseStatus:
    outcome: Outcome
    attempt: Attempt | None = None
    """The attempt whose message and log are reported."""
    note: str = ""
    needs: Stage | None = None
    """The stage that must run before the outcome is final."""
    after_others: bool = False
    """It fails only after the tests that came before it."""
    rate: tuple[int, int] | None = None
    """If it fails only sometimes: in how many attempts it did, of how many."""


def case_status(case: CaseState, state: RunState, known: KnownFailures) -> CaseStatus:
    """The case's outcome from its attempts so far, and the attempt that it needs next."""
    if not case.attempts:
        if forbidden := known.forbidding(case.id):
            return CaseStatus("known-failure", note=f"Not run: {forbidden.label}")
        return CaseStatus("not-run", needs=Stage.FIRST)
    failures = [attempt for attempt in case.attempts if attempt.failed]
    if case.only_early and failures:
        return CaseStatus(failures[0].outcome, failures[0], _NOT_RETRIED, Stage.FIRST)
    failures.sort(key=lambda failure: failure.stage == Stage.EARLY)
    if not failures:
        # One that skipped for want of devices may have run again, with all of them.
        first = case.attempts[-1 if wants_more_devices(case.attempts[0]) else 0]
        stale = first.outcome == "passed" and known.prunable(case.id)
        return CaseStatus(first.outcome, first, "Listed as a known failure." if stale else "")
    for failure in failures:
        expected = known.expecting(case.id, failure.message)
        if expected is None and case.kind == "exit":  # no one test can be retried for it
            return CaseStatus(
                failure.outcome, failure, "A process of the suite failed outside any test."
            )
        if expected is None:
            return _after_retries(case, failure, state, known)
    return CaseStatus("known-failure", failure, expected.label if expected else "")


def _after_retries(
    case: CaseState, failure: Attempt, state: RunState, known: KnownFailures
) -> CaseStatus:
    retry = next((a for a in case.attempts if a.stage == Stage.RETRY), None)
    if retry is None:
        return CaseStatus(failure.outcome, failure, _NOT_RETRIED, Stage.RETRY)
    if any(a.stage == Stage.REPEAT for a in case.attempts) or _passed_in_its_turn(case):
        return _intermittent(case)
    if retry.outcome != "passed":
        return CaseStatus(failure.outcome, failure, known.why_not(case.id, failure.message))
    if not _shared_its_process(case, failure, state):
        return _intermittent(case)
    tries = [a for a in case.attempts if a.stage == Stage.REPLAY]
    replays = [a for a in tries if a.outcome != "not-run"]  # an earlier test can end a replay
    if not all(replay.failed for replay in replays):
        return _intermittent(case)
    if len(replays) < REPLAYS:
        note = "It failed, then passed alone. Whether it depends on the earlier tests is not known."
        return CaseStatus(
            "not-run", failure, note, Stage.REPLAY if len(tries) < 2 * REPLAYS else None
        )
    earlier = earlier_tests(case, failure, state)
    cause = (
        f"after the same earlier tests ({len(earlier)}, ending with {earlier[-1]})"
        if earlier
        else "when the suite's other files are imported too"
    )
    note = f"It passes alone, and fails again only {cause}."
    return CaseStatus("failed", failure, note, after_others=True)


def _passed_in_its_turn(case: CaseState) -> bool:
    """Whether it failed when tried early, and passed at its usual place among the tests."""
    turn = next((a for a in case.attempts if a.stage == Stage.FIRST), None)
    return case.attempts[0].stage == Stage.EARLY and turn is not None and not turn.failed


def _intermittent(case: CaseState) -> CaseStatus:
    """The status of a test that has both failed and passed, as a race in a backend makes one do."""
    ran = [a for a in case.attempts if a.failed or a.outcome == "passed"]
    failures = [a for a in ran if a.failed and not is_disk_error(a.message)]
    if not failures or [a.outcome for a in failures] == ["timeout"]:
        lone = next(a for a in ran if a.failed)
        return CaseStatus("flaky", lone, "It failed, then passed in a fresh process.")
    failure = min(failures, key=lambda attempt: attempt.outcome == "timeout")
    note = f"It fails only sometimes: in {len(failures)} of {len(ran)} attempts."
    status = CaseStatus(failure.outcome, failure, note, rate=(len(failures), len(ran)))
    has_time = sum(a.duration for a in ran) < REPEAT_SECONDS
    if case.kind not in ("file", "benchmark") and len(case.attempts) < ATTEMPTS and has_time:
        return replace(status, needs=Stage.REPEAT)
    if _passed_in_its_turn(case) and len(failures) == len(ran) - 1:
        turn = next(a for a in case.attempts if a.stage == Stage.FIRST)
        return CaseStatus(turn.outcome, turn)  # it always fails without the tests before it
    return status


def earlier_tests(case: CaseState, attempt: Attempt, state: RunState) -> list[str]:
    """The tests that ran before this attempt, in the same process."""
    ran = state.ran[attempt.worker]
    return [] if case.kind == "file" else ran[: ran.index(case.id)]


def _shared_its_process(case: CaseState, attempt: Attempt, state: RunState) -> bool:
    """Whether its process ran other tests first, or imported more than its own file."""
    paths = state.workers[attempt.worker].paths
    return paths != [file_of(case.id)] or bool(earlier_tests(case, attempt, state))
