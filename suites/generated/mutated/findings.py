"""From a mutant that fails to a finding: it is shrunk, and its script is tried afresh."""

import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from ..device import Device
from ..findings import MAX_OUTPUT, SHRINK_SECONDS, TRIES, Finding, script_fails
from ..trial import WRONG, Trial, mishap
from . import graph, session
from .graph import CONSTANT, Block
from .pieces import Kind, kinds_in
from .script import script_of

# Processor time, after which a program counts as hung. It needs about 0.1 s.
SECONDS = 6.0


@dataclass(frozen=True)
class Attempt:
    program: Block
    trial: Trial
    verdict: session.Verdict | None = None

    def finding(self) -> Finding:
        steps = [step for step in self.program.steps if step.name != CONSTANT]
        names = " > ".join(step.name.partition(".")[2] for step in steps)
        form = "constant" if any(step.mutated for step in self.program.steps) else "jit"
        outline, kind = f"mutated, {form}: {names}", self.trial.symptom
        if not kind.endswith(")"):  # the backend has not said what is wrong
            kind = f"{kind} in {names}"
        script = script_of(self.program, outline, self.verdict)
        return Finding(kind, self.trial.detail, script, self.trial.output[-MAX_OUTPUT:], outline)


def attempt(device: Device, program: Block) -> Attempt:
    reply = device.call(session.examine, program, processor_seconds=SECONDS)
    if reply.status != "done":
        return Attempt(program, mishap(reply))
    verdict = reply.value
    return Attempt(program, Trial(WRONG, verdict.text) if verdict.mismatch else Trial(), verdict)


def _smaller(program: Block) -> Iterator[Block]:
    """Without one step, whose results become arguments; then with no extra result."""
    for step in reversed(program.steps):
        if step.name != CONSTANT or step.mutated:
            yield graph.program_of(
                tuple(s for s in program.steps if s is not step), program.results
            )
    if (plain := graph.program_of(program.steps)) != program:
        yield plain


def investigate(
    device: Device, failure: Attempt, seen: Container[str], in_applications: set[Kind]
) -> Finding | None:
    """None for a hang that was only a slow compilation."""
    deadline = time.monotonic() + SHRINK_SECONDS
    while time.monotonic() < deadline:
        tried = (attempt(device, p) for p in _smaller(failure.program) if session.verified(p))
        alike = next((each for each in tried if each.trial.symptom == failure.trial.symptom), None)
        if not alike:
            break
        failure = alike
    finding = failure.finding()
    if finding.identity in seen:
        return finding
    if kinds_in(failure.program) <= in_applications:
        note = "Your captures have each of its operations, in the same dtypes."
        finding = replace(finding, detail=f"{note}\n{finding.detail}")
    if script_fails(device, finding.script):
        return finding
    if failure.trial.symptom == "hang":
        return None
    detail = f"{finding.detail}\nIts script did not fail in {TRIES} fresh processes."
    return replace(finding, kind=f"{failure.trial.symptom} that does not repeat", detail=detail)
