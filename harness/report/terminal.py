"""The summary that ends a run. Each function returns lines of plain text."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from harness.analysis.errors import plain_headline
from harness.analysis.grouping import group_by_error
from harness.report import facts, outputs
from harness.results.run import FAILING, FAILING_OR_FLAKY, Benchmark, Case, Pair, Run, Sample
from harness.util.formatting import amount, change, count, duration, interval
from harness.util.text import first_lines, printable

MAX_GROUPS = 20
MAX_IN_GROUP = 3
MAX_CHANGES = 12

_INHERITED = " (base too)"


def summary(run: Run, folder: str) -> list[str]:
    sections = [
        opening(run),
        list(_correctness(run, folder)),
        *(list(_outputs(case)) for case in outputs.compared(run)[:MAX_GROUPS]),
        list(_differences(run, folder)),
        list(performance(run)),
        list(changes(run)),
        list(causes(run, folder)),
        [f"Note: {note}" for note in run.all_notes],
        list(_ending(run, folder)),
    ]
    return [printable(line) for section in sections if section for line in ("", *section)]


def opening(run: Run) -> list[str]:
    """The first lines of a summary: any change of driver, then the stack."""
    return [line for line in (facts.driver_alert(run), facts.describe_stack(run.stack)) if line]


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Line up the rows, of which the first holds the headings. Empty columns are left out."""
    columns = [c for c in zip(*rows, strict=True) if any(cell not in ("", "-") for cell in c[1:])]
    if not columns:
        return []
    from rich.console import Console  # slow to import, and many runs print no table
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    for row in zip(*columns, strict=True):
        grid.add_row(*map(printable, row))
    console = Console(width=1_000_000, markup=False, emoji=False, highlight=False)
    lines = console.render_lines(grid, pad=False)
    return [(indent + "".join(part.text for part in line)).rstrip() for line in lines]


def _correctness(run: Run, folder: str) -> Iterator[str]:
    heading = (
        f"Compiled for the {run.request.compile_for}" if run.request.compile_for else "Correctness"
    )
    yield f"{heading}: {facts.tally(run.cases)}"
    if len(run.suites) > 1:
        rows = [("", "")]
        for suite in run.suites:
            cases = [case for case in run.cases if case.suite == suite.name]
            rows.append((suite.name, "not available" if suite.unavailable else facts.tally(cases)))
        yield from table(rows)[1:]
    kinds = defaultdict(list)
    for case in run.cases:
        stopped_before = case.outcome == "not-run" and run.stopped and not case.log
        if case.outcome in (*FAILING_OR_FLAKY, "not-run") and not (stopped_before or case.waiting):
            kinds[case.inherited, case.outcome not in FAILING, case.outcome].append(case)
    ordered = [group for kind in sorted(kinds) for group in group_by_error(kinds[kind]).values()]
    for cases in ordered[:MAX_GROUPS]:
        yield from _failures(cases, folder)
    if hidden := sum(map(len, ordered[MAX_GROUPS:])):
        yield f"  ... and {hidden:,} more with other errors, in results.json"
    existing = group_by_error(case for case in run.cases if case.outcome == "existing")
    for first, *others in list(existing.values())[:MAX_GROUPS]:
        alike = f" and {len(others)} more" if others else ""
        name = first.id.rpartition("::")[2]
        yield f"  existing: {plain_headline(first.message)[:200]} ({name}{alike})"
        yield f"    {first.note} For its cause: harness explain {folder} '{name}'"
    if stale := sum(case.outcome == "passed" and bool(case.note) for case in run.cases):
        yield f"  {count(stale, 'known failure')} passed: harness known prune {folder}"


def _failures(cases: list[Case], folder: str) -> Iterator[str]:
    for case in cases[:MAX_IN_GROUP]:
        yield ""
        whose = _INHERITED if case.inherited else " (undecided)" if case.undecided else ""
        yield f"  {case.outcome.upper()}{whose} {case.id}"
        yield f"    {plain_headline(case.message)[:300]}"
        if case.note:
            yield f"    {case.note}"
        if case.log:
            yield f"    log: {folder}/{case.log}"
        if case.reproduce:
            yield f"    reproduce: {case.reproduce}"
    if len(cases) > MAX_IN_GROUP:
        yield f"  ... and {len(cases) - MAX_IN_GROUP:,} more with this error, in results.json"


def _outputs(case: Case) -> Iterator[str]:
    yield f"{outputs.title(case)}: {case.judged_by}".rstrip(": ")
    yield from table([outputs.HEADINGS, *map(outputs.row, case.outputs[:MAX_CHANGES])])
    if hidden := len(case.outputs[MAX_CHANGES:]):
        yield f"  ... and {hidden:,} more, in report.html"
    if case.message:
        yield from (f"  {line}" for line in case.message.splitlines()[1:] if line.endswith("."))


def performance(run: Run) -> Iterator[str]:
    """The table of benchmarks, then the reason for each verdict that has one."""
    heading = "Compile time and memory" if run.request.compile_for else "Performance"
    if not run.benchmarks:
        yield f"{heading}: no benchmark was timed"
        return
    yield f"{heading}: {facts.references(run)}"
    rows = [_row(benchmark) for benchmark in run.benchmarks]
    yield from table([list(rows[0]), *(list(row.values()) for row in rows)])
    if proved := facts.timings_proved(run):
        yield f"  {proved}"
    for benchmark in run.benchmarks:
        if benchmark.reason or benchmark.verdict == "regression":
            why = benchmark.reason or f"{change(benchmark.ratio)} in {benchmark.quantity}"
            yield f"  {benchmark.verdict.upper()} {benchmark.id}: {why}"
            yield from (f"    {line}" for line in facts.factors(benchmark))
        if benchmark.verdict == "regression":
            yield f"    reproduce: {benchmark.reproduce}"


def _row(benchmark: Benchmark) -> dict[str, str]:
    """A benchmark's cells, by column heading."""
    paired = benchmark.method == "paired"
    measured: Sequence[Sample | Pair] = benchmark.pairs if paired else benchmark.samples
    compiles = [s.compile_seconds for s in measured if s.compile_seconds]
    peaks = [s.peak_bytes for s in measured if s.peak_bytes]
    shown = facts.figures(benchmark)
    return {
        "verdict": facts.label(benchmark),
        "time": duration(benchmark.seconds),
        "change": change(shown.ratio),
        "interval": interval(shown.low, shown.high),
        "allowed": f"{shown.threshold * 100:g}%" if benchmark.method else "-",
        "by": count(len(measured), "pair" if paired else "process") if measured else "-",
        "compile": duration(median(compiles) if compiles else None),
        "peak": f"{median(peaks) / 2**20:,.0f} MiB" if peaks else "-",
        "throughput": amount(benchmark.throughput, f"{benchmark.unit}/s"),
        "id": benchmark.id,
    }


def causes(run: Run, folder: str) -> Iterator[str]:
    """What `harness explain` has found."""
    for cause, ids in facts.explanations(run)[:MAX_GROUPS]:
        yield f"Cause: {cause.summary}" if cause.names_a_cause else cause.summary
        yield f"  in {ids[0]} and {len(ids) - 1:,} more" if len(ids) > 1 else f"  in {ids[0]}"
        yield from (f"  cure: {cure}" for cure in cause.cures)
        if cause.script:
            yield f"  script: {folder}/{cause.script}"


def changes(run: Run) -> Iterator[str]:
    """How the stack differs from each one that it was compared with."""
    for title, lines in facts.stack_differences(run):
        yield from _section(title, lines)


def _differences(run: Run, folder: str) -> Iterator[str]:
    for title, ids in facts.differences(run):
        if ids:
            yield from _section(f"{title} ({len(ids):,})", ids)
    if run.lost:
        yield f"  If that is meant: {facts.accept_command(folder, tests_only=True)}"


def _section(title: str, lines: list[str]) -> Iterator[str]:
    yield f"{title}: {'' if lines else 'unchanged'}".rstrip()
    listed = first_lines(lines, MAX_CHANGES, "... and {} more, in results.json")
    yield from (f"  {line}" for line in listed)


def _ending(run: Run, folder: str) -> Iterator[str]:
    took = duration(run.duration)
    members: list[Case | Benchmark] = [*run.cases, *run.benchmarks]
    if explaining := sum(member.cause.seconds for member in members if member.cause):
        took += f", and {duration(explaining)} of explaining"
    yield f"{facts.verdict(run)} after {took}{facts.unchecked(run)}; the results are in {folder}"
    yield from (f"  {line}" for reason in run.reasons for line in reason.splitlines())
    if run.upgrade:
        yield f"  The sign-off is {folder}/sign-off.md"
    if run.upgrade and run.verdict == "pass":
        yield f"  To move the baseline: {facts.accept_command(folder, tests_only=False)}"
    if run.stopped or (run.upgrade and run.upgrade.partial):
        yield f"  To go on: harness run --resume {folder}"
    elif more := sum(b.more_seconds or 0 for b in run.benchmarks if b.decides):
        yield f"  To measure for longer: harness run --resume {folder} --budget {math.ceil(more)}"
