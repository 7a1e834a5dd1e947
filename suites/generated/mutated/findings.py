"""From a mutant that fails to a finding: it is shrunk, and its script is tried afresh."""

import hashlib
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from harness.shared.signature import IN_APPLICATIONS

from ..device import Device
from ..findings import MAX_OUTPUT, SHRINK_SECONDS, TRIES, Finding, script_fails
from ..store import name_of
from ..trial import WRONG, Trial, mishap
from . import graph, mutants, session
from .graph import CONSTANT, Block
from .pieces import Kind, kinds_in
from .script import script_of

# Processor time, after which a program counts as hung. It needs about 0.1 s.
SECONDS = 6.0
VERSION = 4
"""It tells a mutant's name from a seed's."""


def names_in(program: Block) -> str:
    return " > ".join(step.name.partition(".")[2] for step in graph.operations(program))


def name_for(program: Block) -> str:
    """No name can make its mutant again. Its last digit says that it is not sharded."""
    return name_of(10 * number_of(graph.text_of(program)), VERSION)


def number_of(text: str) -> int:
    return int.from_bytes(hashlib.sha256(ascii(text).encode()).digest()[:5], "big")


@dataclass(frozen=True)
class Attempt:
    program: Block
    trial: Trial
    verdict: session.Verdict | None = None

    def finding(self) -> Finding:
        names = names_in(self.program)
        form = "constant" if any(step.mutated for step in self.program.steps) else "jit"
        outline, kind = f"mutated, {form}: {names}", self.trial.symptom
        if not kind.endswith(")"):  # the backend has not said what is wrong
            kind = f"{kind} in {names}"
        script = script_of(self.program, outline, self.verdict)
        return Finding(kind, self.trial.detail, script, self.trial.output[-MAX_OUTPUT:], outline)


def attempt(device: Device, program: Block) -> Attempt:
    reply = device.call(session.examine, program, processor_seconds=SECONDS)
    if reply.status == "hang":
        stepwise = device.call(session.run_stepwise, program, processor_seconds=SECONDS)
        if stepwise.status == "hang":  # as when a mutation has broken a loop's counter
            return Attempt(program, Trial(), session.Verdict("refused", "it is too long a program"))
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


def shrink(device: Device, failure: Attempt) -> Attempt:
    deadline = time.monotonic() + SHRINK_SECONDS
    while time.monotonic() < deadline:
        tried = (attempt(device, p) for p in _smaller(failure.program) if mutants.verified(p))
        alike = next((each for each in tried if each.trial.symptom == failure.trial.symptom), None)
        if not alike:
            break
        failure = alike
    return failure


def confirmed(
    device: Device, failure: Attempt, seen: Container[str], in_applications: set[Kind]
) -> Finding | None:
    """None for a hang that was only a slow compilation."""
    finding = failure.finding()
    if finding.identity in seen:
        return finding
    if kinds_in(failure.program) <= in_applications:
        finding = replace(finding, detail=f"{IN_APPLICATIONS}\n{finding.detail}")
    if script_fails(device, finding.script):
        return finding
    if failure.trial.symptom == "hang":
        return None
    detail = f"{finding.detail}\nIts script did not fail in {TRIES} fresh processes."
    return replace(finding, kind=f"{failure.trial.symptom} that does not repeat", detail=detail)
