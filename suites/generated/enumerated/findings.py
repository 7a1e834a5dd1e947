"""From a program that a batch makes suspect to a finding: it is run alone, and then shrunk."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from ..device import Device, Reply
from ..findings import MAX_OUTPUT, SHRINK_SECONDS, TRIES, Finding
from ..trial import UNIMPLEMENTED, WRONG, Trial, gist, mishap
from . import script, session, shrink
from .data import Condition, conditions
from .outline import Outline, outline_of, parse
from .plan import Plan

LACKING = "an operation that is not implemented in this form"
# Processor time, after which a program counts as hung. It needs about 0.5 s, or 0.1 s if it is only
# compiled and run. What is shrunk under the short limit is confirmed under the long one.
ALONE_SECONDS = 10.0
SHRUNK_SECONDS = 2.0
# What JAX raises, where it has no rule to batch or to differentiate an operation.
_NO_RULE = ("NotImplementedError", "ValueError")
_INTERNAL = re.compile(r"RuntimeError: (INTERNAL|UNKNOWN)")


@dataclass(frozen=True)
class Failure:
    plan: Plan
    condition: Condition
    trial: Trial
    tolerances: tuple[float | None, ...] = ()

    @property
    def outline(self) -> Outline:
        return outline_of(self.plan, self.condition)

    def finding(self) -> Finding:
        kind = self.trial.symptom
        outline = "" if kind == LACKING else str(self.outline)
        if outline and not kind.endswith(")"):
            steps = " > ".join(family for family in self.plan.families if family != "arithmetic")
            kind = f"{kind} in {'sharded ' if self.plan.sharded else ''}{steps or 'arithmetic'}"
        text = script.whole(self.plan, self.condition, self.tolerances)
        output = self.trial.output[-MAX_OUTPUT:]
        return Finding(kind, self.trial.detail, text, output, outline=outline)


@dataclass(frozen=True)
class Refusal:
    """JAX or the backend says that it lacks an operation, even by itself. `ops` reports those."""

    reason: str


def alone(
    device: Device,
    plan: Plan,
    condition: Condition,
    seconds: float = ALONE_SECONDS,
    compared: bool = True,
) -> Failure | Refusal | None:
    """Compile it by itself, as a user would. None if it is right."""
    reply = device.call(
        session.examine, plan, condition, compared, sharded=plan.sharded, processor_seconds=seconds
    )
    if reply.status != "done":
        return Failure(plan, condition, mishap(reply))
    verdict = reply.value
    if verdict.status == "right":
        return None
    if verdict.status == "wrong":
        symptom = "wrong type" if verdict.text.startswith("wrong type") else WRONG
        detail = f"It differs from its operations run one at a time: {verdict.text[:400]}"
        return Failure(plan, condition, Trial(symptom, detail), tuple(verdict.tolerances))
    lacking = UNIMPLEMENTED.search(verdict.text.partition("\n")[0])
    if verdict.status == "eager error" and (lacking or not _INTERNAL.search(verdict.text)):
        return Refusal(gist(verdict.text))
    if plan.transform and lacking and verdict.text.startswith(_NO_RULE):
        return Refusal(gist(verdict.text))
    trial = mishap(Reply("error", text=verdict.text))
    return Failure(plan, condition, replace(trial, symptom=LACKING) if lacking else trial)


def confirm(
    device: Device, plan: Plan, suspects: Iterable[Condition], unoptimized: bool
) -> Failure | Refusal | None:
    """Run it alone under each condition: as it is, and then, if asked, `unoptimized`."""
    plans = [plan, replace(plan, unoptimized=True)][: 1 + unoptimized]
    tries = ((each, condition) for condition in suspects for each in plans)
    return next(filter(None, (alone(device, *each) for each in tries)), None)


def investigate(device: Device, failure: Failure, seen: Collection[Finding] = ()) -> Finding:
    """Shrink it, and repeat it in a fresh process; but no further than to a finding in `seen`."""
    identities = {finding.identity for finding in seen}
    if failure.finding().identity in identities:
        return failure.finding()
    for outline in filter(None, (parse(finding.outline) for finding in seen)):
        if (place := outline.place_in(failure.outline)) is not None:
            cut = _first_alike(device, failure, shrink.cut_to(failure.plan, outline, place))
            if cut and cut.outline.data == outline.data and cut.finding().identity in identities:
                return cut.finding()
            failure = cut or failure
    deadline, first, tried = time.monotonic() + SHRINK_SECONDS, failure, {failure.plan}
    while time.monotonic() < deadline and failure.finding().identity not in identities:
        plans = (plan for plan in shrink.simpler(failure.plan) if _is_new(plan, tried))
        if not (smaller := _first_alike(device, failure, plans)):
            break
        failure = smaller
    if failure.condition.name:
        failure = _alike(device, failure, failure.plan, Condition()) or failure
    if failure.finding().identity in identities:
        return failure.finding()
    for candidate in (*[failure] * TRIES, first):
        device.refresh()
        if again := _alike(device, candidate, candidate.plan, candidate.condition):
            return again.finding()
    detail = f"{first.trial.detail}\nIt did not fail again in {TRIES} fresh processes."
    kind = f"{first.trial.symptom} that does not repeat"
    return replace(first.finding(), kind=kind, detail=detail, outline="")


def _is_new(plan: Plan, tried: set[Plan]) -> bool:
    count = len(tried)
    tried.add(plan)
    return len(tried) > count


def _first_alike(device: Device, failure: Failure, plans: Iterable[Plan]) -> Failure | None:
    for plan in plans:
        condition = failure.condition
        if failure.trial.symptom == WRONG:
            # With other steps it may need other data, and a batch of one tries it all at once.
            reply = device.call(session.screen, [plan], plan.unoptimized, sharded=plan.sharded)
            if not (reply.value and (condition := reply.value[0].suspect)):
                continue
        if found := _alike(
            device, failure, plan, condition, failure.trial.symptom.startswith("wrong")
        ):
            return found
    return None


def _alike(
    device: Device, failure: Failure, plan: Plan, condition: Condition, compared: bool = True
) -> Failure | None:
    found = alone(device, plan, condition, ALONE_SECONDS if compared else SHRUNK_SECONDS, compared)
    same = isinstance(found, Failure) and found.trial.symptom == failure.trial.symptom
    return found if same and isinstance(found, Failure) else None


def recheck(device: Device, plan: Plan) -> Failure | Refusal | None:
    """How a seed's program fares in a fresh process, under all of its conditions."""
    device.refresh()
    return confirm(device, plan, conditions(plan), unoptimized=True)
