"""What `harness compare` prints."""

from collections import Counter
from collections.abc import Iterator

from harness.analysis.comparison import Comparison
from harness.analysis.result_sets import ResultSet
from harness.report.facts import describe_stack, label
from harness.report.terminal import table
from harness.results.run import Benchmark
from harness.util.formatting import change, count, duration, times
from harness.util.text import first_lines


def comparison_lines(result: Comparison, limit: int) -> Iterator[str]:
    """The report's lines, with at most `limit` tests in each list."""
    yield from (f"{name}: {_describe(side)}" for name, side in (("A", result.a), ("B", result.b)))
    if result.caveats:
        yield from ("", "Not like for like:", *(f"  {line}" for line in result.caveats))
    if result.benchmarks:
        yield from ("", *_timings(result))
    for name, ids in zip("AB", result.timed_only, strict=True):
        yield from _listing(f"Not compared, of {name}'s benchmarks: {len(ids):,}", ids, limit)
    for name, other, tests in zip("AB", "BA", result.passed_only, strict=True):
        tally = ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(tests.values()).items())
        ordered = sorted(tests, key=lambda test: tests[test] in ("skipped", "absent"))
        lines = [f"{tests[test]:13}  {test}" for test in ordered]
        yield from _listing(f"Passed only on {name}; on {other}, {tally}", lines, limit)
    yield from _listing("Failed on B, and did not run on A", result.untried, limit)
    verdict, reasons = result.verdict()
    yield ""
    yield verdict.upper() if verdict else "Nothing is gated: the machines or model sizes differ."
    yield from (f"  {reason}" for reason in reasons)


def _describe(side: ResultSet) -> str:
    if not side.pytest_json:
        return f"{side.name}. {describe_stack(side.stack)}"
    return f"{side.name}. {side.stack.hardware or 'Unknown hardware'}"


def _timings(result: Comparison) -> Iterator[str]:
    ratio_head = "change" if result.gated else "B's speed-up"
    heads = ("verdict", "A", "B", ratio_head, "interval", "id")
    yield from table([heads, *(_row(benchmark, result.gated) for benchmark in result.benchmarks)])
    ratio, interval = _ratio(*result.mean(), result.gated)
    mean = f"{ratio} ({interval})" if interval else ratio
    yield f"  Geometric mean of {len(result.benchmarks)}: {mean}"
    if result.gated:
        for benchmark in result.benchmarks:
            if benchmark.reason:
                yield f"  {benchmark.verdict.upper()} {benchmark.id}: {benchmark.reason}"
    if result.undersampled:
        benchmarks = count(result.undersampled, "benchmark")
        recorded = ", or the runs that `harness baseline record` leaves."
        more = "several files or runs a side, as `A... --vs B...`"
        yield (
            f"  Too little to decide {benchmarks}: one process is one sample, "
            f"however many rounds it has, and an interval needs three a side. Give {more}"
            + ("." if result.a.pytest_json else recorded)
        )
    elif result.a.pytest_json:
        yield "  These files do not hold the machine's state. Make them in turns: A, B, A, B."


def _row(benchmark: Benchmark, gated: bool) -> tuple[str, ...]:
    return (
        label(benchmark) if gated else "",
        duration(benchmark.reference_seconds),
        duration(benchmark.seconds),
        *_ratio(benchmark.ratio or 1.0, benchmark.low, benchmark.high, gated),
        benchmark.id,
    )


def _ratio(ratio: float, low: float | None, high: float | None, gated: bool) -> tuple[str, str]:
    """A ratio and its interval as text: a change in time if gated, otherwise a speed-up."""
    if gated:
        return change(ratio), f"{change(low)} to {change(high)}" if low and high else ""
    return times(1 / ratio), f"{times(1 / high)} to {times(1 / low)}" if low and high else ""


def _listing(title: str, lines: list[str], limit: int) -> list[str]:
    listed = first_lines(lines, limit, "... and {} more; --all lists them")
    return ["", title, *(f"  {line}" for line in listed)] if lines else []
