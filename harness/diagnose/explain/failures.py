"""The steps that explain a failure."""

import re
from dataclasses import replace

from harness.analysis.errors import missing_call, plain_headline
from harness.diagnose.explain import culprits
from harness.diagnose.explain.culprits import Culprit, Witness
from harness.diagnose.explain.cures import Cure
from harness.diagnose.explain.inquiry import Inquiry
from harness.diagnose.explain.scripts import write_failure_script
from harness.diagnose.explain.symptoms import Failure, is_same_failure
from harness.results.run import Case
from harness.runner.nodes import device_masks
from harness.runner.trials import Setting, Trial
from harness.shared.programs import Program
from harness.shared.signature import CHECK_FAILED, headline

HANG_SECONDS = 30
"""A case that ran out of time counts as hung after this long."""
REPEATS = 2
STEADYING_FLAGS = ("--xla_gpu_autotune_level=0", "--xla_gpu_exclude_nondeterministic_ops=true")
_OF_A_FINDING = {
    "crash": "A crash",
    "hang": "A hang",
    "wrong": "A wrong result",
    "lost": "A lost NaN",
}


def explain_failure(inquiry: Inquiry, case: Case) -> None:
    """Fill the inquiry in. Raises OutOfTimeError."""
    case = replace(case, outcome=case.way_of_failing)
    wrong = case.message.startswith(CHECK_FAILED)
    inquiry.symptom = {"crashed": "A crash", "timeout": "A hang"}.get(
        case.outcome, "A wrong result" if wrong else "An error"
    )
    if finding := re.match(r"A generated program: (\w+)", plain_headline(case.message)):
        inquiry.symptom = _OF_A_FINDING.get(finding[1], inquiry.symptom)
    if call := missing_call(case.message):
        inquiry.symptom += f" for want of {call}"
    if (failure := _reproduce(inquiry, case)) is None:
        return
    _find_good_stack(inquiry)
    witnesses = _try_elsewhere(inquiry, failure)
    trial, captured = culprits.capture(inquiry.trials, inquiry.bad)
    if not (wrong or case.outcome != "failed" or culprits.unfinished(captured)):
        _blame_traceback(inquiry, trial, computed=bool(captured))
    elif not captured:
        inquiry.evidence.append("It compiled no program before it failed.")
    found = _replay_elsewhere(inquiry, witnesses, captured) if not inquiry.layer else None
    inquiry.find_switches(failure)
    if not (found or inquiry.good) and (passing := inquiry.passing):
        found = _replay_elsewhere(inquiry, [Witness("with the cure", passing)], captured)
    if not (found or inquiry.layer):
        found = _interpret(inquiry, captured)
    culprit = found and culprits.shrink(inquiry.trials, inquiry.bad, *found)
    inquiry.operation = culprit.operation if culprit else inquiry.operation
    if inquiry.bad.context.suites[inquiry.trials.suite].app:
        inquiry.line = next((program.source for program in culprits.unfinished(captured)), "")
    write_failure_script(inquiry, failure.first, culprit)
    inquiry.find_packages(failure)


def _reproduce(inquiry: Inquiry, case: Case) -> Failure | None:
    trials, bad = inquiry.trials, inquiry.bad
    trials.limit = HANG_SECONDS if case.outcome == "timeout" else None
    first = trials.run(bad, fresh=True)
    if not is_same_failure(first, case.outcome, case.message):
        now = headline(first.message)[:200] or first.outcome
        inquiry.summary = f"{inquiry.symptom} did not come again in a process of its own ({now})."
        return None
    trials.limit_to(first)
    failure = Failure(trials, bad, first)
    again = [trials.run(bad) for _ in range(REPEATS)]
    if not all(map(failure.is_same, again)):
        inquiry.summary = f"{inquiry.symptom} comes only in some runs, so no cure can be proven."
        return None
    return failure if all(map(failure.repeats, again)) else _steadied(inquiry, failure)


def _steadied(inquiry: Inquiry, failure: Failure) -> Failure:
    """Look for a flag that makes wrong values repeat, which a GPU's autotuning can prevent.

    A flag that makes them repeat is held through the search, unless it is itself a cure.
    """
    trials, bad, loose = inquiry.trials, inquiry.bad, replace(failure, exact=False)
    if bad.context.fingerprint.on_cpu:
        return loose
    for flag in STEADYING_FLAGS:
        held = bad.with_flags(flag)
        steady = Failure(trials, held, trials.run(held))
        if steady.first.outcome == "passed" and (proof := loose.proof(held)):
            inquiry.cures.append(Cure(f"the flag {flag[2:].partition('=')[0]}", (flag,), proof))
            break
        if loose.is_same(steady.first) and steady.repeats(trials.run(held)):
            inquiry.evidence.append(f"Its values repeat with {flag}, which all later trials had.")
            inquiry.bad = held
            return steady
    return loose


def _find_good_stack(inquiry: Inquiry) -> None:
    for name, setting in inquiry.good_stacks():
        passes = inquiry.trials.run_to_the_end(setting, fresh=True).outcome == "passed"
        inquiry.evidence.append(f"It {'passes' if passes else 'does not pass'} on {name}.")
        if passes:
            inquiry.good = setting
            return


def _try_elsewhere(inquiry: Inquiry, failure: Failure) -> list[Witness]:
    """Run it without jit, on the CPU and on another device. Returns where it passes."""
    bad, stack = inquiry.bad, inquiry.bad.context.fingerprint
    witnesses = [Witness("on the good stack's backend", inquiry.good)] if inquiry.good else []

    def passes(setting: Setting, where: str, *, patient: bool = True) -> bool:
        run = inquiry.trials.run_to_the_end if patient else inquiry.trials.run
        trial = run(setting, fresh=True)
        said = "fails in the same way" if failure.is_same(trial) else "gives no comparable result"
        inquiry.evidence.append(f"{where}, it {'passes' if trial.outcome == 'passed' else said}.")
        return trial.outcome == "passed"

    passes(bad.with_variables({"JAX_DISABLE_JIT": "1"}), "Without jit", patient=False)
    if stack.backend == "cpu":
        return witnesses
    on_cpu = replace(stack, backend="cpu", platform="cpu", definition=None)
    if passes(cpu := Setting(replace(bad.context, fingerprint=on_cpu)), "On the CPU backend"):
        witnesses.append(Witness("on the CPU backend", cpu))
    masks = device_masks(stack, bad.context.stack.env, len(stack.devices))
    own = dict(bad.mask) or masks[0]
    if others := [mask for mask in masks if mask != own]:
        # On one device alone, a test that needs several may pass for another reason.
        fails_alone = bool(bad.mask) or failure.is_same(inquiry.trials.run(replace(bad, mask=own)))
        if fails_alone and passes(replace(bad, mask=others[0]), "On another device"):
            inquiry.blame("device", f"It fails with {' '.join(map('='.join, own.items()))}.")
    return witnesses


def _blame_traceback(inquiry: Inquiry, trial: Trial, *, computed: bool) -> None:
    """Name the layer from the traceback, if the error arose outside any compiled program."""
    frames = re.findall(r"^(\S+\.py):\d+: in (\S+)$", trial.output, re.M)
    if not frames or re.search(r"\b(Jax|Xla)RuntimeError", trial.message):
        return
    file, function = frames[-1]
    if computed and not re.search(r"(^|/)jax(lib)?/", file):
        return  # it may be the test's own way to report a wrong result
    where = f"It was raised in {function}, in {file}, outside any compiled program."
    if re.search(r"(^|/)jax(lib)?/", file):
        inquiry.blame("jax", where, function if function.isidentifier() else "")
    elif "-packages/" in file:
        inquiry.blame("library", where)
    elif inquiry.good:  # the same source passes there
        inquiry.evidence.append(where)
    else:
        inquiry.blame("source", where)


def _replay_elsewhere(
    inquiry: Inquiry, witnesses: list[Witness], captured: list[Program]
) -> tuple[Witness, Culprit] | None:
    """Replay its programs where they may be right, to tell jax from the compiler."""
    trials, bad = inquiry.trials, inquiry.bad
    if any(program.devices > 1 for program in captured) and inquiry.layer != "partitioner":
        witnesses = [Witness("on one device", bad, "unsharded"), *witnesses]
    for witness in witnesses:
        culprit, complete = culprits.find_culprit(trials, bad, witness, captured)
        if culprit:
            sharded = witness.action == "unsharded" or inquiry.layer == "partitioner"
            because = f"Its program {culprit.program.name} is right {witness.name}."
            inquiry.blame("partitioner" if sharded else "compiler", because)
            return witness, culprit
        if complete:
            inquiry.evidence.append(f"Its programs give the same results {witness.name}.")
        if complete and witness.setting is inquiry.good:
            own = culprits.capture(trials, witness.setting)[1]
            if differing := culprits.last_differing(captured, own):
                because = "The good stack's jax makes another program of it."
                inquiry.blame("jax", because, culprits.changed_operation(*differing))
                break
    return None


def _interpret(inquiry: Inquiry, captured: list[Program]) -> tuple[Witness, Culprit] | None:
    if culprits.unfinished(captured):
        inquiry.blame("compiler", f"It failed in the program {captured[-1].name}.")
        return None
    witness = Witness("in StableHLO's reference interpreter", inquiry.bad, "interpret")
    culprit, complete = culprits.find_culprit(inquiry.trials, inquiry.bad, witness, captured)
    if culprit:
        inquiry.blame("compiler", f"{culprit.program.name} gives another result {witness.name}.")
        return witness, culprit
    same = f"Its programs give the same results {witness.name}."
    if complete and inquiry.good:
        inquiry.evidence.append(same)
    elif complete:
        inquiry.blame("jax", same, culprits.function_name(captured[-1]))
        inquiry.summary = (
            f"{inquiry.symptom} is not the compiler's: its programs compute what they say, so it "
            "comes from what jax made of the function, or from what the test expects."
        )
    return None
