"""Holds the outputs of one run to an oracle, and gives the verdict on them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.apps.by_programs import TRIPS, Judged, WrongProgram, function_of, judge_programs
from harness.apps.files import WORDS
from harness.apps.observation import Observation, renamings
from harness.apps.oracle import Oracle
from harness.runner.replays import CaseRunner
from harness.shared.outputs import UNBOUNDED, ComparedOutputs, Output
from harness.shared.tolerance import Rule, judge
from harness.util.formatting import count

MIN_SHARE = 0.9
"""The programs that are judged must have taken this share of the time in all of them."""
MAX_LISTED = 200
MAX_PLOTTED = 12
MAX_IN_MESSAGE = 5

_ORDER = ("changed", "too-sensitive", "within-rounding", "not-compared", "identical")


def compare(
    subject: str, oracle: Oracle, new: Observation, runner: CaseRunner, rule: Rule
) -> ComparedOutputs:
    """`runner` is for the new stack. The old one runs again only if that may settle something."""
    rule = replace(rule, single_precision=oracle.single_precision)
    outputs = _judge_each(oracle, new, rule)
    while _needs_variation(oracle, outputs, rule) and oracle.vary(nudged=not rule.is_given):
        outputs = _judge_each(oracle, new, rule)
    stream = stream_change(oracle, new)
    if stream:
        outputs = [_with_other_draws(output, oracle) for output in outputs]
    verdicts = Counter(output.verdict for output in outputs)
    opaque = any(_differs_unread(name, oracle, new) for name in oracle.outputs)
    judged = None
    if not verdicts["changed"] and (verdicts["too-sensitive"] or opaque):
        judged = judge_programs(oracle, new.programs, runner)
        by_own_module = any(wrong.text != wrong.old.text for wrong in judged.wrong_programs)
        if by_own_module and oracle.vary(nudged=False) and oracle.measured.varying:
            judged = judge_programs(oracle, new.programs, runner)
    wrong = judged.wrong_programs[0] if judged and judged.wrong_programs else None
    if wrong:
        outputs = [_blamed(output, wrong) for output in outputs]
    outputs.sort(key=lambda output: (_ORDER.index(output.verdict), -(output.difference or 0)))
    found = ComparedOutputs(oracle.name, _listed(outputs))
    if verdicts["changed"] or wrong:
        return replace(found, change=_change(subject, outputs, wrong, stream))
    return replace(found, doubt=_doubt(outputs, judged, oracle), note=_how(outputs, judged))


def _judge_each(oracle: Oracle, new: Observation, rule: Rule) -> list[Output]:
    spreads = oracle.measured.spreads
    renamed = {
        name: other
        for name, other in renamings(oracle.outputs, new.outputs).items()
        if name in spreads and spreads[name].renamed
    }
    outputs = [
        judge(name, old, new.outputs.get(renamed.get(name, name)), oracle.spread_of(name), rule)
        for name, old in oracle.outputs.items()
    ]
    outputs = [_as_words(o) if o.name.endswith(WORDS) and o.difference else o for o in outputs]
    added = [] if oracle.unlisted else new.outputs.keys() - {*oracle.outputs, *renamed.values()}
    note = "only the new stack gives it"
    return outputs + [Output(name, "not-compared", note=note) for name in sorted(added)]


def _as_words(output: Output) -> Output:
    """The figures for a checksum's bits would tell a reader nothing."""
    note = "its words are others" if output.verdict == "changed" else output.note
    return Output(output.name, output.verdict, note=note)


def _needs_variation(oracle: Oracle, outputs: Sequence[Output], rule: Rule) -> bool:
    """More runs can only widen a spread, so they cannot change a verdict other than `changed`."""
    verdicts = {output.verdict for output in outputs}
    differs = bool(verdicts & {"within-rounding", "too-sensitive"})
    return "changed" in verdicts or (differs and not (oracle.measured.nudged or rule.is_given))


def stream_change(oracle: Oracle, new: Observation) -> str:
    """A sentence if the two stacks draw different random numbers from one key; else ''."""
    for name, now in new.random.items():
        if (was := oracle.random.get(name, now)) != now and "None" not in (was, now):
            return (
                f"The two stacks draw different random numbers: {name} was {was}, and is {now}. "
                f"To compare all else, give `--env {name.upper()}={was}`."
            )
    return ""


def _with_other_draws(output: Output, oracle: Oracle) -> Output:
    """Other draws are other results, however sensitive. To rule out a clock, see it repeat."""
    if output.verdict == "too-sensitive" and 0 not in oracle.measured.variations:
        oracle.vary(nudged=False)
    spread = oracle.measured.spreads.get(output.name)
    if output.verdict == "too-sensitive" and spread and spread.repeatable:
        return replace(output, verdict="changed", note="it comes from other random numbers")
    return output


def _differs_unread(name: str, oracle: Oracle, new: Observation) -> bool:
    old, other = oracle.outputs[name], new.outputs.get(name)
    return not old.dtype and other is not None and other.digest != old.digest


def _blamed(output: Output, wrong: WrongProgram) -> Output:
    if output.verdict != "too-sensitive":
        return output
    note = f"{output.note}, but the program {function_of(wrong.old)} has changed"
    return replace(output, verdict="changed", note=note)


def _listed(outputs: list[Output]) -> list[Output]:
    unplotted = [replace(o, differences=[], spreads=[]) for o in outputs[MAX_PLOTTED:MAX_LISTED]]
    return outputs[:MAX_PLOTTED] + unplotted


def describe_wrong(wrong: WrongProgram) -> str:
    call, worst = wrong.old, wrong.worst
    place = f", called at {call.source}," if call.source else ""
    cut = f" with its loops cut to {call.edits.trips} trips" if call.edits.trips else ""
    return (
        f"Given the old run's inputs, the program {function_of(call)}{place} gives another "
        f"{worst.name}{cut}: {_figures(worst)}."
    )


def _figures(output: Output) -> str:
    if output.difference is None or output.difference >= UNBOUNDED:
        return output.note
    spread = "" if output.spread is None else f", where its spread is {output.spread:.2g}"
    return f"off by {output.difference:.2g} of its size{spread}"


def _change(subject: str, outputs: list[Output], wrong: WrongProgram | None, stream: str) -> str:
    changed = [output for output in outputs if output.verdict == "changed"]
    first = f", as in {min(output.name for output in changed)}" if changed else ""
    lines = [f"The results of {subject} have changed{first}.", stream]
    if wrong:
        lines.append(describe_wrong(wrong))
    else:
        lines += [f"{output.name}: {output.note}" for output in changed[:MAX_IN_MESSAGE]]
    return "\n".join(filter(None, lines))


def _doubt(outputs: list[Output], judged: Judged | None, oracle: Oracle) -> str:
    if oracle.unlisted:
        return f"the store lacks {count(oracle.unlisted, 'output')} of its baseline"
    if all(output.verdict == "not-compared" for output in outputs):
        return "it printed and wrote no numbers that can be read, so nothing was compared"
    sensitive = [output for output in outputs if output.verdict == "too-sensitive"]
    if unmeasured := [output for output in sensitive if not oracle.spread_of(output.name)]:
        return f"{unmeasured[0].name} differs, and {oracle.name} has no spread for it to go by"
    if sensitive and not (judged and judged.share >= MIN_SHARE):
        return (
            f"{sensitive[0].name} could not be judged ({sensitive[0].note}), nor could the "
            f"programs that took {1 - (judged.share if judged else 0):.0%} of its time"
        )
    return ""


def _how(outputs: list[Output], judged: Judged | None) -> str:
    verdicts = Counter(output.verdict for output in outputs)
    by_values = verdicts["identical"] + verdicts["within-rounding"]
    note = f"{count(by_values, 'output')} judged by the values"
    if judged and verdicts["too-sensitive"]:
        note += (
            f", and {verdicts['too-sensitive']:,} by {count(judged.count, 'compiled program')} "
            f"({judged.share:.0%} of the time in them), with loops cut to {TRIPS} trips"
        )
        if judged.borrowed >= 0.01:
            note += (
                f". For {judged.borrowed:.0%}, the new run has other programs, so only the new "
                "compiler was checked"
            )
    if verdicts["not-compared"]:
        note += f"; {verdicts['not-compared']:,} not compared"
    return f"{note}."
