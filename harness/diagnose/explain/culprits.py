"""Captures the programs that a case runs, and replays them to find the one that goes wrong."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.backends import backend_of
from harness.programs.watching import Watch
from harness.runner.replays import edited, replay, run_action
from harness.runner.trials import Setting, Trial, Trials
from harness.shared.programs import Program, Replayed, Tensor
from harness.shared.signature import signature
from harness.util.processes import describe_exit
from harness.util.validation import parse

ROUNDING = 1e-4
"""A smaller difference is taken for the fault only if no program has a larger one, and only
between stacks that round alike."""
TF32_ROUNDING = 4e-3
HALF_ROUNDING = 3e-2
"""Between backends, the same for products that one rounds to TF32, and for floats of 16 bits."""


@dataclass(frozen=True)
class Witness:
    """A way to run a program that may give the right answer."""

    name: str
    setting: Setting
    action: str = "run"


@dataclass(frozen=True)
class Culprit:
    program: Program
    """With the outputs that it should give."""
    difference: float
    """How far off the bad stack's are, or 0 if that gives none."""
    operation: str = ""


def capture(trials: Trials, setting: Setting) -> tuple[Trial, list[Program]]:
    """Run the case, and return its programs, oldest first."""
    from harness.apps.observation import Observation  # NumPy is slow to import

    folder = trials.new_folder()
    whole_tracebacks = setting.with_variables({"JAX_TRACEBACK_FILTERING": "off"})
    trial = trials.run(whole_tracebacks, fresh=True, watch=Watch(str(folder), "recent"))
    programs = Observation(folder).programs
    # After a failure, the worker checks its device with a program of its own.
    return trial, [program for program in programs if program.name != "jit_device_check"]


def as_trial(trials: Trials, setting: Setting, culprit: Culprit) -> Trial:
    """Replay a program that gave wrong values, as if it were a test."""
    started = time.monotonic()
    lines, done = run_action(trials, setting, [culprit.program], "run")
    found = parse(Replayed, json.loads(lines[0])) if lines else Replayed(describe_exit(done.code))
    message = found.error
    if found.difference > culprit.difference / 4:
        message = f"AssertionError: the result is off by {found.difference:.3g} of its size"
    return Trial(
        "failed" if message else "passed", message, done.stderr, time.monotonic() - started
    )


def with_made_up_data(
    trials: Trials, bad: Setting, passing: Setting, program: Program
) -> list[Culprit]:
    """Copies of a program that hold none of the user's data, the most wrong first."""
    copies = edited(trials, bad, program, "make-up")
    rights = replay(trials, passing, copies)
    copies = [
        replace(c, outputs=r.outputs) for c, r in zip(copies, rights, strict=True) if not r.error
    ]
    found = zip(copies, replay(trials, bad, copies), strict=True)
    ranked = sorted(found, key=lambda pair: (not pair[1].error, -pair[1].difference))
    return [Culprit(copy, result.difference) for copy, result in ranked]


def unfinished(programs: Sequence[Program]) -> list[Program]:
    """The last program, if its compilation or its run did not end."""
    return [p for p in programs[-1:] if not p.compiled or (p.inputs is not None and not p.outputs)]


def find_culprit(
    trials: Trials, bad: Setting, witness: Witness, programs: Sequence[Program]
) -> tuple[Culprit | None, bool]:
    """The first program that the witness runs differently, and whether it could run them all."""
    broke = unfinished(programs)
    candidates = broke or [program for program in programs if program.outputs is not None]
    if witness.action == "unsharded":
        candidates = [program for program in candidates if program.devices > 1]
    results = replay(trials, witness.setting, candidates, witness.action)
    ran = [(p, r) for p, r in zip(candidates, results, strict=True) if not r.error]
    wrong = [(p, r) for p, r in ran if broke or r.difference > rounding(p, bad, witness)]
    if not wrong and _rounds_alike(bad, witness):
        wrong = sorted(((p, r) for p, r in ran if r.difference), key=lambda p: -p[1].difference)
    if not wrong:
        return None, bool(candidates) and len(ran) == len(candidates)
    program, right = wrong[0]
    program = replace(program, outputs=right.outputs)
    (again,) = replay(trials, bad, [program])
    if not (again.error if broke else again.difference):
        return None, False  # it goes wrong only in the test's own process
    return Culprit(program, again.difference), True


def _rounds_alike(bad: Setting, witness: Witness) -> bool:
    backends = {side.context.fingerprint.backend for side in (bad, witness.setting)}
    return witness.action != "interpret" and len(backends) == 1


def rounding(program: Program, bad: Setting, witness: Witness) -> float:
    """The largest difference from the witness's results that is no sign of a fault."""
    stack = bad.context.fingerprint
    if _rounds_alike(bad, witness):
        return ROUNDING
    if re.search(r"[x<]b?f16>", program.text):
        return HALF_ROUNDING
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*f32>.*", program.text)
    rounds = backend_of(stack).uses_tf32(stack) and any("HIGHEST" not in p for p in products)
    return TF32_ROUNDING if rounds else ROUNDING


def shrink(trials: Trials, bad: Setting, witness: Witness, culprit: Culprit) -> Culprit:
    """Cut the program after the first operation whose result is wrong, and name that operation."""
    cuts = edited(trials, bad, culprit.program, "cut")
    if witness.action == "interpret":  # it learns the types of the outputs from those given
        cuts = [
            replace(c, outputs=r.outputs)
            for c, r in zip(cuts, replay(trials, bad, cuts), strict=True)
        ]
    rights = replay(trials, witness.setting, cuts, witness.action)
    cuts = [replace(c, outputs=r.outputs) for c, r in zip(cuts, rights, strict=True) if not r.error]
    expected = "" if culprit.difference else _error(replay(trials, bad, [culprit.program])[0])
    for cut, result in zip(cuts, replay(trials, bad, cuts), strict=True):
        if expected:
            shows = _error(result) == expected
        else:
            shows = result.difference > min(rounding(cut, bad, witness), culprit.difference / 2)
        if shows:
            return Culprit(cut, result.difference, _main_operation(cut))
    return replace(culprit, operation=function_name(culprit.program))


def _error(result: Replayed) -> str:
    return signature(result.error)


def _main_operation(cut: Program) -> str:
    return cut.operations[-1] or function_name(cut)


def function_name(program: Program) -> str:
    name = re.sub(r"^p?jit_+", "", program.name)
    return "" if name.startswith("lambda") else f"jit({name})"


def last_differing(
    bad: Sequence[Program], good: Sequence[Program]
) -> tuple[Program, Program] | None:
    """The last call of one function on the same inputs whose results differ between two stacks."""
    others = {(p.name, _digests(p.inputs)): p for p in good if p.outputs}
    for program in reversed(bad):
        other = others.get((program.name, _digests(program.inputs)))
        if other and program.outputs and _digests(program.outputs) != _digests(other.outputs):
            return program, other
    return None


def _digests(tensors: list[Tensor] | None) -> tuple[str, ...]:
    return tuple(tensor.digest for tensor in tensors or [])


def changed_operation(new: Program, old: Program) -> str:
    """The one primitive that is lowered in another way, or else the function."""
    changed = [name for name, ops in old.lowerings.items() if new.lowerings.get(name) != ops]
    return changed[0] if len(changed) == 1 else function_name(new)
