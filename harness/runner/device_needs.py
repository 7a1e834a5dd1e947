"""Finds the tests that need several devices, and says when a run could not give them any."""

import re

from harness.results import records
from harness.results.records import Attempt
from harness.runner.state import RunState
from harness.shared.fingerprint import Fingerprint
from harness.util.formatting import count

# Few of JAX's tests that need several devices are marked. The others skip themselves, and this
# fits the reasons that they give in 0.4.26 and 0.10.2.
_TOO_FEW = re.compile(
    r"(?i)(\b([2-9]|\d\d+|two|three|four|eight|multiple|several|more|enough|few|number of)"
    r" (global |local |cpu )?(devices|gpus|accelerators)\b)"
    r"|(>|more than) ?1 device|devices greater than|device_count\(\) >"
)


def wants_more_devices(attempt: Attempt) -> bool:
    """Whether the test skipped itself because its process saw too few devices."""
    return attempt.outcome == "skipped" and bool(_TOO_FEW.search(attempt.message))


def uncovered(
    state: RunState, stack: Fingerprint, with_ranks: set[str], had: int
) -> records.Gap | records.Note | None:
    """What to say of the tests that had too few devices, if any did.

    That is a gap only on a machine that once `had` more devices. The suites `with_ranks` may have
    had those of other nodes.
    """
    alone = stack.backend != "cpu" and len(stack.devices) == 1
    skipped = idle = 0
    for case in state.cases.values():
        if case.attempts:
            skipped += wants_more_devices(case.attempts[-1])
            marked = case.kind == "exclusive" and case.suite not in with_ranks
            idle += alone and marked and case.attempts[-1].outcome == "passed"
    if not skipped + idle:
        return None
    text = f"Not covered: {count(skipped, 'test')} skipped for too few devices."
    if alone:
        text = (
            f"Communication between devices is not covered: {count(skipped + idle, 'test')} for "
            "several devices had only one."
        )
    if had > len(stack.devices) and not stack.on_cpu:
        text += f" This machine has had {had}."
        return records.Gap(text, "the cases in results.json", "several devices")
    return records.Note(text)
