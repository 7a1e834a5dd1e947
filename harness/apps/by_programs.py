"""Judges a new stack by an application's compiled programs, each given the old run's inputs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.apps.oracle import NUDGES, Answer, Oracle
from harness.runner.replays import CaseRunner
from harness.shared.outputs import Output, Spread
from harness.shared.programs import Edits, Program, Tensor

TRIPS = 8
"""At this many, the spread of a NUTS chain falls from about 1 to under 1e-5."""
HOT_SHARE = 0.1
MAX_HOT = 3

_ROUNDING = Spread(1e-5)
"""Stands for a spread that was not measured."""


@dataclass(frozen=True)
class WrongProgram:
    old: Program
    """The old run's call, with its `edits`, and with the outputs that it should give."""
    text: str
    """The module that gave others: the new stack's own, or the old one."""
    worst: Output
    place: int
    """Which of its results that is, from 0."""


@dataclass(frozen=True)
class Judged:
    wrong_programs: list[WrongProgram]
    """In the order of their calls."""
    count: int
    """How many programs were judged."""
    share: float
    """Their share of the time in compiled programs."""
    borrowed: float
    """The share of those that have no counterpart in the new run, so that only the new compiler
    was checked on them, and not what the new jax makes of the source."""


def judge_programs(
    oracle: Oracle, new: Sequence[Program], runner: CaseRunner, trips: int = TRIPS
) -> Judged:
    """`new` is what the new stack ran, and `runner` replays there. 0 `trips` cuts no loop."""
    old = oracle.observation.programs if oracle.observation else []
    twins, checks, unjudged, borrowed = twins_of(old, new), [], set(), set()
    for call in old:
        # With other constants, the new run's module would give other results on any stack.
        own = [] if call.executable in oracle.measured.varying else twins.get(call.executable, [])
        if call.inputs is None:
            unjudged |= {call.executable} if call.call else set()
        elif not _ran_alike(call, own):
            call = with_cut_loops(call, trips)
            modules = _modules_to_try(call, own)
            checks += [(call, module) for module in modules]
            borrowed |= set() if own and own[0] in modules else {call.executable}
    given = runner.replay([_in_place_of(call, module) for call, module in checks]) if checks else []
    waiting, settled = list(zip(checks, given, strict=True)), set()
    # Near its optimum, a gradient is all rounding. An earlier call can still show that the two
    # stacks differ by rounding alone; one that gave the same bits may have had little to compute.
    close = set()
    wrong_programs: list[WrongProgram]
    for nudges in (1, NUDGES):  # most are settled by one
        answers = oracle.answers([call for (call, _), _ in waiting], nudges)
        doubtful, wrong_programs = [], []
        for ((call, module), found), answer in zip(waiting, answers, strict=True):
            if not (answer and answer.outputs is not None and found.outputs is not None):
                continue
            count = None if module.text == call.text else len(module.outputs or [])
            results = answer.judge(found.outputs, count)
            if results.wrong:
                place, worst = next(iter(results.wrong.items()))
                right = replace(call, outputs=answer.outputs)
                wrong_programs.append(WrongProgram(right, module.text, worst, place))
                doubtful.append(((call, module), found))
            elif results.settled:
                settled.add((call.executable, call.call))
                if not results.identical:
                    close.add(call.executable)
        waiting = doubtful
    vague = {call.executable for call, _ in checks if (call.executable, call.call) not in settled}
    unjudged |= vague - close
    shares = shares_of(old)
    judged = shares.keys() - unjudged
    return Judged(
        wrong_programs,
        len(judged),
        sum(shares[name] for name in judged),
        sum(shares[name] for name in judged & borrowed),
    )


def measure_programs(oracle: Oracle) -> None:
    """Have the old stack answer now for every call, as it will not be there to ask."""
    calls = oracle.observation.programs if oracle.observation else []
    oracle.answers([with_cut_loops(call) for call in calls if call.inputs is not None], NUDGES)


def with_cut_loops(call: Program, trips: int = TRIPS) -> Program:
    return replace(call, edits=Edits(trips=trips if loops_in(call) else 0, no_callbacks=True))


def loops_in(program: Program) -> int:
    return program.text.count("stablehlo.while")


def _ran_alike(call: Program, own: Sequence[Program]) -> bool:
    """Whether the new run has made the same call, and got the same bits."""
    return call.outputs is not None and any(
        (_digests(other.inputs), _digests(other.outputs))
        == (_digests(call.inputs), _digests(call.outputs))
        for other in own
    )


def _digests(tensors: list[Tensor] | None) -> list[str] | None:
    return None if tensors is None else [tensor.digest for tensor in tensors]


def _modules_to_try(call: Program, own: Sequence[Program]) -> list[Program]:
    """The new stack's own module if it has one, and the old one wherever that leaves a gap.

    What two different modules carry in their loops cannot be matched. Nor can their results after
    a cut, if one has a loop where the other has none.
    """
    if not own or (call.edits.trips and loops_in(own[0]) != loops_in(call)):
        return [call]
    return [own[0], call] if call.edits.trips and own[0].text != call.text else [own[0]]


def _in_place_of(call: Program, module: Program) -> Program:
    return replace(module, inputs=call.inputs, outputs=call.outputs, edits=call.edits)


def twins_of(old: Sequence[Program], new: Sequence[Program]) -> dict[str, list[Program]]:
    """For each of the old run's executables, the saved calls of the same one in the new run.

    That is one with the same text; or else with the same name, types and line of source, provided
    that both runs have as many such.
    """
    before, after = calls_by_executable(old), calls_by_executable(new)
    by_text: dict[str, list[Program]] = defaultdict(list)
    for calls in after.values():
        by_text[calls[0].text] += calls
    twins = {
        name: by_text[calls[0].text] for name, calls in before.items() if calls[0].text in by_text
    }
    texts = {calls[0].text for calls in before.values()}
    groups: dict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, executables in enumerate((before, after)):
        for name, (first, *_) in executables.items():
            if not (first.text in texts and first.text in by_text):
                groups[_identity(first)][side].append(name)
    for olds, news in groups.values():
        if len(olds) == len(news):
            twins |= {name: after[other] for name, other in zip(olds, news, strict=True)}
    return twins


def first_unlike(old: Sequence[Program], new: Sequence[Program]) -> Program | None:
    """The first of the new run's calls whose results are far from those of its namesake."""
    namesakes: dict[object, list[Program]] = defaultdict(list)
    for call in old:
        namesakes[function_of(call), call.source, call.call].append(call)
    for call in (call for call in new if call.outputs):
        others = namesakes[function_of(call), call.source, call.call]
        before = others.pop(0).outputs if others else None
        if before and Answer(before, [_ROUNDING] * len(before)).judge(call.outputs or []).wrong:
            return call
    return None


def calls_by_executable(programs: Sequence[Program]) -> dict[str, list[Program]]:
    found = defaultdict(list)
    for program in programs:
        if program.call:
            found[program.executable].append(program)
    return found


def _identity(program: Program) -> object:
    types = [
        tuple((tensor.dtype, *tensor.shape) for tensor in tensors or [])
        for tensors in (program.inputs, program.outputs)
    ]
    return function_of(program), program.source, program.devices, *types


def function_of(program: Program) -> str:
    """The name of the function that it was made from."""
    return re.sub(r"^p?(jit|map)_", "", program.name).strip("_")


def shares_of(programs: Sequence[Program]) -> dict[str, float]:
    """Each executable's share of the time, estimated from its last saved call."""
    seconds = {
        name: calls[-1].seconds * calls[-1].call
        for name, calls in calls_by_executable(programs).items()
    }
    return {name: spent / (sum(seconds.values()) or 1) for name, spent in seconds.items()}


def hottest(old: Sequence[Program], new: Sequence[Program]) -> dict[str, tuple[Program, Program]]:
    """The programs that take most of the time, by a label: each stack's, with the old inputs."""
    shares, twins, calls = shares_of(old), twins_of(old, new), calls_by_executable(old)
    hot = sorted(shares, key=lambda name: -shares[name])[:MAX_HOT]
    found: dict[str, tuple[Program, Program]] = {}
    numbers: dict[str, int] = defaultdict(int)
    for name, (*_, last) in calls.items():
        label = re.sub(r"[^\w.-]", "", function_of(last))[:60]
        numbers[label] += 1
        label += f"-{numbers[label]}" if numbers[label] > 1 else ""
        if name in hot and shares[name] >= HOT_SHARE and last.inputs is not None:
            last = with_cut_loops(last, 0)
            found[label] = last, _in_place_of(last, twins.get(name, [last])[0])
    return found
