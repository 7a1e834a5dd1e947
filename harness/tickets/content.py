"""Builds each ticket's title, body and attachment."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.causes import Cause, digest
from harness.history.last_results import last_passes
from harness.history.store import PastRun
from harness.report.facts import describe_stack, factors, figures
from harness.results.changes import stack_changes
from harness.results.run import Benchmark, Run, read_log, read_run_file
from harness.tickets.markup import Block, link, literal, summary
from harness.util.credentials import scrub
from harness.util.formatting import change, count, duration, interval
from harness.util.text import clean, first_lines, shorten

MAX_LISTED = 25
MAX_REPEATED_LINES = 3
MAX_LOG_BYTES = 1 << 19
MAX_SCRIPT_BYTES = 2 << 20

# JAX's note on hidden frames, and the lines of a stack dump that are pytest's or the harness's.
_NOISE = re.compile(
    r"(?m)^(E +)?-{20}\n(E +)?For simplicity, JAX has removed its internal frames.*\n?"
    r'|^ +File ".*/(_pytest|pluggy|harness/worker)/.*\n?|^Extension modules: .*\n?'
)
_NEVER_PASSED = Block("prose", "No recent run on this hardware has passed it.")
_NO_CHANGE = "Nothing that the harness can see has changed in the stack."

_LEADS = {
    "failure": "Failed in {}.",
    "flaky": "Failed in {}, then passed in a fresh process.",
    "regression": "The gate found a slowdown in {}.",
    "overflow": (
        "This run had {} that it had no room to file. "
        "Those that persist get their own tickets from later runs."
    ),
    "driver": "The first run on this driver had {}. Their tickets are linked to this one.",
}


@dataclass(frozen=True)
class Content:
    title: str
    body: list[Block]
    onset: list[Block]
    """The last good run, and what changed in the stack since. It is also part of `body`."""
    attachment: str
    """Every case, and the first one's whole log."""
    opening: list[Block]
    """The explanation and the workaround, with which `body` starts."""
    script: str


def describe(
    causes: Sequence[Cause],
    run: Run,
    folder: Path,
    known: Mapping[str, list[Block]],
    openings: Mapping[str, list[Block]],
    *,
    scripts: bool,
) -> list[Content]:
    """The content of each cause's ticket. `known` and `openings` are from earlier runs."""
    fresh = [cause for cause in causes if cause.key not in known]
    last_good = last_passes(run, folder, [cause.members[0] for cause in fresh])
    onsets = {c.key: _onset(c, run, good) for c, good in zip(fresh, last_good, strict=True)}
    onsets.update(known)
    contents = []
    for cause in causes:
        found = cause.explanation
        script = read_run_file(found.script, folder) if scripts and found and found.script else ""
        script = script if len(script) <= MAX_SCRIPT_BYTES else ""
        opening = list(_opening(cause, causes, script)) or openings.get(cause.key, [])
        contents.append(_content(cause, run, folder, onsets[cause.key], opening, script))
    return contents


def script_name(script: str) -> str:
    return f"reproduce-{digest(script)[:8]}.py"


def _opening(cause: Cause, others: Sequence[Cause], script: str) -> Iterator[Block]:
    if (found := cause.explanation) is None or not found.names_a_cause:
        return
    lines = [found.summary]
    if found.workaround:
        lines.append(f"Workaround: {found.workaround}")
    if script:
        lines.append(f"Stand-alone script: {script_name(script)}, attached")
    alike = [
        f"The same cure works for: {summary(other.title)}"
        for other in others
        if other is not cause
        and other.explanation
        and other.explanation.switch == found.switch != ""
    ]
    yield literal("\n".join([*lines, *alike[:5]]))


def run_details(run: Run) -> list[Block]:
    """Blocks that identify the run, its stack and its Jenkins build."""
    lines = [f"Run {run.id}, started {run.started}", describe_stack(run.stack)]
    lines += [f"Host: {run.stack.host}"] if run.stack.host else []
    build = os.environ.get("BUILD_URL", "").strip()
    links = [link(build)] if re.match(r"https?://", build, re.I) else []
    return [literal("\n".join(lines)), *links]


def _content(
    cause: Cause, run: Run, folder: Path, onset: list[Block], opening: list[Block], script: str
) -> Content:
    log = _log(cause, folder)
    body = [Block("heading", "Cause"), *opening, *_cause(cause)]
    if not cause.benchmarks:
        body += [Block("heading", "Cases"), _listing(cause.ids)]
    if cause.kind == "driver" or {member.id for member in cause.members} <= set(run.new_faults):
        body += [Block("heading", "The driver changed"), literal("\n".join(run.driver_changes))]
    body += [Block("heading", "Since the last good run"), *onset]
    if run.stack_changes and (cause.benchmarks or onset == [_NEVER_PASSED]):
        body += [Block("heading", "Since the baseline"), literal("\n".join(run.stack_changes))]
    if cause.benchmarks and run.outside_changes:
        body += [Block("heading", "Outside the stack"), literal("\n".join(run.outside_changes))]
    if found := cause.explanation:
        tried = [*(f"Cure: {cure}" for cure in found.cures), *found.evidence]
        if not found.names_a_cause:
            tried.insert(0, found.summary)
        if tried:
            body += [Block("heading", "What was tried"), literal("\n".join(tried))]
    if command := cause.members[0].reproduce:
        body += [Block("heading", "Reproduce"), literal(command)]
    body += [Block("heading", "Last seen in"), *run_details(run)]
    if rest := _without_message(_NOISE.sub("", log), cause):
        body += [Block("heading", "Log"), literal(rest)]
    listings = [clean("\n  ".join([part.title, *part.ids])) for part in cause.parts or [cause]]
    attachment = "\n\n".join([*listings, log]).rstrip() + "\n"
    return Content(summary(cause.title), body, onset, attachment, opening, scrub(script))


def _without_message(log: str, cause: Cause) -> str:
    """The log without the lines that the ticket has already shown, as a finding's whole script."""
    shown = {line.strip() for line in cause.cases[0].message.splitlines()} if cause.cases else set()
    if len(shown) <= MAX_REPEATED_LINES:
        return log
    lines = (line for line in log.splitlines() if re.sub(r"^E\b", "", line).strip() not in shown)
    return "\n".join(lines).strip("\n")


def _cause(cause: Cause) -> Iterator[Block]:
    if cause.parts:
        yield Block("prose", _LEADS[cause.kind].format(count(len(cause.parts), "new cause")))
        yield _listing([f"{len(part.ids):5,}  {summary(part.title)}" for part in cause.parts])
        return
    yield Block("prose", _LEADS[cause.kind].format(count(len(cause.ids), "case")))
    if cause.benchmarks:
        yield _listing([_slowdown(benchmark) for benchmark in cause.benchmarks])
    else:
        case = cause.cases[0]
        message = _NOISE.sub("", case.message) or case.outcome
        yield literal(f"{case.note}\n\n{message}".strip())


def _listing(lines: list[str]) -> Block:
    return literal("\n".join(first_lines(lines, MAX_LISTED, "and {} more, in the attachment")))


def _slowdown(benchmark: Benchmark) -> str:
    shown, cost = figures(benchmark), benchmark.deciding_cost
    what = cost.name if cost else benchmark.quantity
    said = (
        f"{what} {change(shown.ratio)} ({interval(shown.low, shown.high)}), "
        f"where {shown.threshold * 100:g}% is allowed"
    )
    if cost:
        return f"{benchmark.id}\n  {said}\n  {benchmark.quantity} {change(benchmark.ratio)}"
    said += f": from {duration(benchmark.reference_seconds)} to {duration(benchmark.seconds)}"
    lines = filter(None, (benchmark.id, said, benchmark.reason, *factors(benchmark)))
    return "\n  ".join(lines)


def _onset(cause: Cause, run: Run, good: PastRun | None) -> list[Block]:
    if good is None and cause.benchmarks and (run.baseline or run.against):
        other = f"stack '{run.against.name}'" if run.against else ""
        before = f"its baseline, {run.baseline}" if run.baseline else other
        changes = run.stack_changes if run.baseline else run.against_changes
        lines = [
            f"No earlier run passed it. Stack '{run.stack.name}' was compared with {before}.",
            "",
        ]
        return [literal("\n".join([*lines, *(changes or [_NO_CHANGE])]))]
    if good is None:
        return [_NEVER_PASSED]
    lines = [
        cause.members[0].id,
        f"last passed in run {good.head.id}, started {good.head.started}",
        f"went wrong in run {run.id}, started {run.started}",
        "",
        *(stack_changes(good.head.stack, run.stack) or [_NO_CHANGE]),
    ]
    return [literal("\n".join(lines))]


def _log(cause: Cause, folder: Path) -> str:
    log = next(filter(None, (read_log(case, folder) for case in cause.cases)), "")
    return shorten(clean(log).strip("\n"), MAX_LOG_BYTES)
