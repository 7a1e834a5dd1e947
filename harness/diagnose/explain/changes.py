"""The steps that explain changed results: which program differs first, where, and whose fault."""

from collections.abc import Callable
from dataclasses import replace

from harness.apps.by_programs import TRIPS, WrongProgram, first_unlike, function_of, judge_programs
from harness.apps.comparing import describe_wrong, stream_change
from harness.apps.observation import Observation
from harness.apps.oracle import Oracle
from harness.diagnose.explain import culprits
from harness.diagnose.explain.culprits import Culprit, Witness
from harness.diagnose.explain.inquiry import Inquiry
from harness.diagnose.explain.scripts import write_failure_script
from harness.diagnose.explain.symptoms import Failure
from harness.runner.replays import CaseRunner, edited, replay
from harness.runner.trials import Setting, Trial


def explain_change(
    inquiry: Inquiry, oracle_with: Callable[[CaseRunner | None], Oracle | None], new: Observation
) -> None:
    """Fill the inquiry in. `oracle_with` opens the oracle, given the old stack if that can run.

    Raises OutOfTimeError.
    """
    inquiry.symptom = "A change of results"
    inquiry.good = next((setting for _, setting in inquiry.good_stacks()), None)
    oracle = oracle_with(CaseRunner(inquiry.trials, inquiry.good) if inquiry.good else None)
    if not (oracle and oracle.observation and new.is_complete):
        inquiry.summary = f"{inquiry.symptom} cannot be traced, since its saved programs are gone."
        return
    if stream := stream_change(oracle, new):
        inquiry.blame("jax", "The two stacks have different settings for random numbers.", "random")
        inquiry.summary = f"{inquiry.symptom} comes from jax itself. {stream}"
        return
    runner = CaseRunner(inquiry.trials, inquiry.bad)
    # A fault may come only in a late trip of a loop, so whole programs are tried next.
    for trips in (TRIPS, 0):
        if wrong_programs := judge_programs(oracle, new.programs, runner, trips).wrong_programs:
            return _explain_program(inquiry, wrong_programs)
    inquiry.evidence.append("Given the old run's inputs, its programs give the old results.")
    if unlike := first_unlike(oracle.observation.programs, new.programs):
        inquiry.line = unlike.source
        because = (
            f"{function_of(unlike)} is the first to give another result. The new stack calls it "
            "with other inputs, or makes another program of it."
        )
        inquiry.blame("jax", because, f"jit({function_of(unlike)})")
    else:
        inquiry.summary = (
            f"{inquiry.symptom} arises outside its compiled programs: in its own source or data, "
            "or in a library such as NumPy."
        )


def _explain_program(inquiry: Inquiry, wrong_programs: list[WrongProgram]) -> None:
    trials, bad, first = inquiry.trials, inquiry.bad, wrong_programs[0]
    inquiry.operation, inquiry.line = f"jit({function_of(first.old)})", first.old.source
    inquiry.evidence.append(describe_wrong(first))
    isolated = edited(trials, bad, replace(first.old, result=first.place), "isolate")
    replays = replay(trials, bad, isolated) if isolated else []
    if not replays or replays[0].error:
        inquiry.evidence.append(
            "The new stack cannot run the old one's program, so its layer is not known."
        )
        return
    program, again = isolated[0], replays[0]
    if again.difference < min(first.worst.difference or 0, 1) / 10:
        if first.text != first.old.text:
            because = "The new jax makes another program of it; the old one is right on the new"
            inquiry.blame("jax", f"{because} compiler.")
        else:
            because = (
                "It is the same program on both stacks, and is wrong only with all its results."
            )
            inquiry.blame("compiler", because)
        return
    inquiry.blame("compiler", "The old stack's own program is as wrong on the new stack.")
    culprit = Culprit(program, again.difference, inquiry.operation)
    if inquiry.good and not first.old.edits.trips:
        culprit = culprits.shrink(trials, bad, Witness("on the good stack", inquiry.good), culprit)
        inquiry.operation = culprit.operation or inquiry.operation
        if len(culprit.program.lines) < len(program.lines):
            inquiry.line = culprit.program.lines[-1] or inquiry.line

    def replayed(setting: Setting) -> Trial:
        return culprits.as_trial(trials, setting, culprit)

    # From here on a trial replays that one program, which is far quicker than the application.
    trials.substitute = replayed
    failure = Failure(trials, bad, trials.run(bad))
    trials.limit_to(failure.first)
    write_failure_script(inquiry, failure.first, culprit)
    inquiry.find_variables(failure)
    if all("XLA_FLAGS" in carrier.name for carrier in inquiry.carriers):
        inquiry.find_flags(failure)
    inquiry.find_packages(failure)
