"""The steps that explain a regression in run time, compile time or peak memory."""

import difflib
import math
import re
from collections import Counter
from dataclasses import replace
from statistics import fmean

from harness.diagnose.explain import culprits
from harness.diagnose.explain.cures import comparable_lines
from harness.diagnose.explain.inquiry import Inquiry
from harness.diagnose.explain.scripts import write_slowdown_script
from harness.diagnose.explain.symptoms import Slowdown
from harness.results.records import Measure
from harness.results.run import Benchmark
from harness.runner.replays import replay
from harness.shared.programs import Program, Replayed
from harness.util.files import write_text
from harness.util.formatting import change

MAX_PROGRAMS = 12
MAX_ROWS = 15
CLEAR = math.log(1.3)
"""A replay is timed without a pair, so it can show only a gap of this size."""

_OPCODE = re.compile(r"^\s*(?:ROOT )?\S+ = .*?[\])}] ([a-z][a-z-]*)\(", re.M)
_COSTS = {
    "compile time": "compile_seconds",
    "peak memory": "peak_bytes",
    "first call": "first_call_seconds",
}
_OF_A_REPLAY = {"peak_bytes": "temporary_bytes", "first_call_seconds": "compile_seconds"}


def explain_slowdown(inquiry: Inquiry, benchmark: Benchmark, cores: int) -> None:
    """Fill the inquiry in. Raises OutOfTimeError."""
    name, field, ratio, threshold = _what_regressed(benchmark)
    inquiry.symptom = f"A rise of {change(ratio).lstrip('+')} in {name}"
    factors = {factor.name: factor.verdict for factor in benchmark.factors}
    if benchmark.outside or factors.get(Measure.STACK_ALONE, "regression") != "regression":
        because = f"The gate found: {benchmark.reason}."
        inquiry.blame("machine" if benchmark.outside else "source", because)
        return
    cores = 0 if factors.get(Measure.ALL_CORES) == "regression" else cores
    gap, bad = math.log(ratio), inquiry.bad
    slowdown = Slowdown(inquiry.trials, bad, field, bad, gap, -gap, threshold, cores)
    slowdown = _against_good_stack(inquiry, slowdown)
    trial, captured = culprits.capture(inquiry.trials, bad)
    inquiry.trials.limit_to(trial)
    latest = list({program.text: program for program in captured}.values())[-MAX_PROGRAMS:]
    timed = zip(latest, replay(inquiry.trials, bad, latest, "time"), strict=True)
    replayable = [(program, found) for program, found in timed if not found.error]
    program = _compare_programs(inquiry, slowdown, benchmark, replayable) if replayable else None
    slowdown = replace(slowdown, programs=[p for p, _ in replayable if p.outputs])
    inquiry.find_switches(slowdown, thorough=False)
    write_slowdown_script(inquiry, field, program)
    inquiry.find_packages(slowdown)


def _what_regressed(benchmark: Benchmark) -> tuple[str, str, float, float]:
    """The figure that regressed: its name, its field in a Pair, its ratio and its threshold."""
    if cost := benchmark.deciding_cost:
        return cost.name, _COSTS[cost.name], cost.ratio, cost.threshold
    return benchmark.quantity, "seconds", benchmark.ratio or 1.0, benchmark.threshold


def _against_good_stack(inquiry: Inquiry, alone: Slowdown) -> Slowdown:
    """Pair with a stack that lacks the slowdown, if there is one."""
    for name, setting in inquiry.good_stacks():
        paired = replace(alone, anchor=setting, target=0.0)
        gaps = [gap for _ in range(2) if (gap := paired.remaining(inquiry.bad)) is not None]
        if not gaps:
            inquiry.evidence.append(f"It cannot be timed on {name}.")
            continue
        inquiry.evidence.append(f"Paired with {name}, it is {change(math.exp(fmean(gaps)))}.")
        if fmean(gaps) > alone.gap / 2:
            inquiry.good = setting
            return replace(paired, gap=fmean(gaps))
    return alone


def _compare_programs(
    inquiry: Inquiry,
    slowdown: Slowdown,
    benchmark: Benchmark,
    timed: list[tuple[Program, Replayed]],
) -> tuple[Program, str]:
    """Profile the costliest program on both stacks. Returns it, and which of its figures rose."""
    trials, bad, good = inquiry.trials, inquiry.bad, inquiry.good
    field = _OF_A_REPLAY.get(slowdown.field, slowdown.field)
    if field == "seconds" and max(found.seconds for _, found in timed) < 0.1 * (
        benchmark.seconds or 0
    ):
        field = "compile_seconds"  # its calls are spent elsewhere, perhaps on compiling
    order = "seconds" if field == "temporary_bytes" else field
    program = max(timed, key=lambda pair: getattr(pair[1], order))[0]
    (new,) = replay(trials, bad, [program], "profile")
    old = Replayed()
    if good:
        others = [p for p in culprits.capture(trials, good)[1] if p.name == program.name]
        moved, *own = replay(trials, good, [program, *others[-1:]], "profile")
        old = own[0] if own and not own[0].error else moved
        _tell_layers(inquiry, slowdown.gap, *(getattr(r, field) for r in (new, moved, old)))
    _tabulate(inquiry, old, new)
    inquiry.operation = inquiry.operation if field == "seconds" else ""
    inquiry.operation = inquiry.operation or culprits.function_name(program)
    return program, field


def _tell_layers(inquiry: Inquiry, gap: float, new: float, moved: float, old: float) -> None:
    """`moved` is the cost of this stack's program on the good stack's backend."""
    if not (new and moved and old) or gap < CLEAR:
        return
    backend, front = math.log(new / moved), math.log(moved / old)
    found = (
        f"Replayed, the same program costs {change(new / moved)} on this backend; on the good "
        f"one, this jax's program costs {change(moved / old)}."
    )
    if max(backend, front) > gap / 2:
        inquiry.blame("compiler" if backend > front else "jax", found)
    else:
        inquiry.evidence.append(found)


def program_change(old: Replayed, new: Replayed) -> str:
    """A sentence on how the compiled program differs between the good stack and the bad."""
    before, after = (Counter(_OPCODE.findall(side.optimized)) for side in (old, new))
    names = sorted(before | after, key=lambda name: (-abs(after[name] - before[name]), name))
    moved = [f"{n} {before[n]} -> {after[n]}" for n in names if before[n] != after[n]][:5]
    memory = f"{old.temporary_bytes:,} -> {new.temporary_bytes:,} bytes"
    if not moved and old.temporary_bytes == new.temporary_bytes:
        return (
            "The compiled program has the same operations and temporary memory on both stacks, "
            "which points at the runtime, or at the code made for each operation."
        )
    operations = f"{before.total():,} -> {after.total():,} ({', '.join(moved)})"
    return (
        f"The compiled program has changed. Its operations: {operations if moved else 'the same'}. "
        f"Its temporary memory: {memory}."
    )


def _tabulate(inquiry: Inquiry, old: Replayed, new: Replayed) -> None:
    """Add the table of operations, and the diff of the optimized HLO."""
    before, after = Counter[str](), Counter[str]()
    for totals, found in ((before, old), (after, new)):
        for name, seconds in found.profile.items():
            totals[re.sub(r"(\.\d+|\.clone)+$", "", name)] += round(seconds * 1e9)
    names = sorted({*before, *after}, key=lambda name: (before[name] - after[name], name))
    inquiry.profile = [
        (n, before[n] / 1e9 or None, after[n] / 1e9 or None) for n in names[:MAX_ROWS]
    ]
    inquiry.operation = names[0] if after else ""
    if old.optimized and new.optimized:
        inquiry.evidence.insert(0, program_change(old, new))
        good, bad = (comparable_lines(side.optimized) for side in (old, new))
        diff = "\n".join(difflib.unified_diff(good, bad, "good", "bad", lineterm=""))
        inquiry.hlo_diff = f"{inquiry.files}.diff"
        write_text(inquiry.run_folder / inquiry.hlo_diff, (diff or "They are the same.") + "\n")
