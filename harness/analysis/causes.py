"""Groups a run's faults by cause.

A cause's key is a label in Jira, so a change to what is hashed files every open cause again.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.analysis.errors import (
    error_of,
    is_disk_error,
    missing_library,
    plain_headline,
)
from harness.analysis.grouping import in_applications
from harness.results.explanation import Explanation
from harness.results.run import FAILING_OR_FLAKY, Benchmark, Case, Run, read_log
from harness.results.ticket_links import CauseKind
from harness.shared.ids import function_of
from harness.shared.signature import headline
from harness.util.credentials import scrub

_FRAME = re.compile(r'^(?:\S+:\d+: |\s*File ".*", line \d+,? )in (test\w*)$', re.M)


@dataclass
class Cause:
    key: str
    kind: CauseKind
    title: str
    shared: bool = False
    """Its error is specific enough to identify the fault, so it gathers cases from any test."""
    cases: list[Case] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    """The worst first."""
    parts: list["Cause"] = field(default_factory=list)
    """The causes that an overflow stands for, or that came with a new driver."""
    merged: list[str] = field(default_factory=list)
    """The keys of the other causes that were found to be the same fault."""
    backend: str = ""

    @property
    def members(self) -> list[Case | Benchmark]:
        return [*self.cases, *self.benchmarks, *(m for part in self.parts for m in part.members)]

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(scrub(member.id) for member in self.members))

    @property
    def explanation(self) -> Explanation | None:
        own: list[Case | Benchmark] = [*self.cases, *self.benchmarks]
        return next((member.cause for member in own if member.cause), None)

    @property
    def library(self) -> str:
        """The library whose routines its cases lack, or ''. A young plugin lacks dozens."""
        found = {missing_library(case.message) for case in self.cases}
        return found.pop() if len(found) == 1 else ""

    @property
    def fault(self) -> str:
        """What it has in common with other causes of the same fault, or '' if that is unknown."""
        if self.library:
            return f"{self.kind}: lacks {self.library}"
        found = {(e.layer, e.remedy, e.operation) for m in self.members if (e := m.cause)}
        if len(found) != 1 or self.parts:
            return ""
        ((layer, remedy, operation),) = found
        # Many tests have a function of the same name.
        specific = operation and (remedy or not operation.startswith("jit("))
        return f"{self.kind}: {layer}, {remedy}, {operation}" if specific else ""

    @property
    def suite(self) -> str:
        """The suite that has most of its cases."""
        return Counter(member.suite for member in self.members).most_common(1)[0][0]


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def find_causes(run: Run, folder: Path, *, existing: bool = False) -> list[Cause]:
    """Every cause that deserves a ticket, the most useful first; with `existing`, those too."""
    causes, backend = dict[str, Cause](), run.stack.backend

    def cause(kind: CauseKind, test: str, error: str, title: str) -> Cause:
        key = digest(backend, kind, test, error)
        if key not in causes:
            causes[key] = Cause(key, kind, f"[{backend}] {title}", shared=not test, backend=backend)
        return causes[key]

    faults = (c for c in run.cases if _is_fault(c) or (existing and c.outcome == "existing"))
    for case in sorted(faults, key=lambda case: case.id):
        message = scrub(case.message)
        is_flaky = case.outcome == "flaky" or case.rate is not None
        error, specific = error_of("flaky" if is_flaky else case.outcome, message)
        test = "" if specific else _test_of(case.id, read_log(case, folder))
        if is_flaky:
            # A flaky test may fail another way each time.
            name = error if specific else _short(test)
            found = cause("flaky", test, error if specific else "", f"Flaky: {name}")
        elif specific:
            found = cause("failure", "", error, plain_headline(message))
        else:
            summary = headline(message) or case.outcome
            found = cause("failure", test, error, f"{_short(test)}: {summary}")
        found.cases.append(case)
    for benchmark in sorted(run.benchmarks, key=lambda b: (-(b.ratio or 0), b.id)):
        if benchmark.outside and benchmark.decides:
            machine = f"{benchmark.node or run.stack.host} ({run.stack.hardware})"
            title = f"The machine is slower, outside the stack: {machine}"
            cause("regression", "", machine, title).benchmarks.append(benchmark)
        elif benchmark.verdict == "regression" and benchmark.decides:
            test = _test_of(benchmark.id)
            cost = benchmark.deciding_cost
            title = f"A rise in {cost.name}" if cost else "Slower"
            cause("regression", test, "", f"{title}: {_short(test)}").benchmarks.append(benchmark)
    return sorted(causes.values(), key=_urgency)


def merge_causes(
    causes: Sequence[Cause], filed_under: Mapping[str, str], faults: Mapping[str, str]
) -> list[Cause]:
    """Make one of the new causes that have the same cure and operation, or lack one library.

    `filed_under` has the key of the ticket for each cause that is not new, which never changes.
    `faults` has that of each open ticket's fault.
    """
    by_fault = {c.fault: filed_under[c.key] for c in causes if c.key in filed_under} | dict(faults)
    groups: dict[str, list[Cause]] = {}
    for cause in causes:
        own = by_fault.setdefault(cause.fault, cause.key) if cause.fault else cause.key
        groups.setdefault(filed_under.get(cause.key, own), []).append(cause)
    return [_merged(key, group) for key, group in groups.items()]


def _merged(key: str, group: list[Cause]) -> Cause:
    cause = replace(
        group[0],
        key=key,
        cases=[case for part in group for case in part.cases],
        benchmarks=[benchmark for part in group for benchmark in part.benchmarks],
        merged=[part.key for part in group if part.key != key],
    )
    if len(group) > 1 and cause.library:
        cause.title = (
            f"[{cause.backend}] The backend lacks {len(group)} routines of {cause.library}"
        )
    elif len(group) > 1 and cause.explanation:
        cause.title = f"[{cause.backend}] {cause.explanation.summary}"
    return cause


def overflow(backend: str, parts: list[Cause]) -> Cause:
    """The cause that stands for those beyond a run's limit of new tickets."""
    title = f"[{backend}] More causes than one run may file"
    return Cause(digest(backend, "overflow"), "overflow", title, parts=parts)


def parent_of(causes: list[Cause], run: Run) -> list[Cause]:
    """A list of one driver cause, whose parts are the causes new with the driver; or none."""
    new = set(run.new_faults)
    parts = [cause for cause in causes if all(member.id in new for member in cause.members)]
    backend, driver = run.stack.backend, sorted(map(" ".join, run.stack.driver.items()))
    title = f"[{backend}] New faults after a change of driver: {'; '.join(run.driver_changes)}"
    key = digest(backend, "driver", *driver)
    return [Cause(key, "driver", title, parts=parts)] if parts else []


def is_machine_fault(case: Case) -> bool:
    """Whether the case failed on a full or broken disk, which gets no ticket."""
    return case.outcome in FAILING_OR_FLAKY and is_disk_error(case.message)


def _is_fault(case: Case) -> bool:
    return case.outcome in FAILING_OR_FLAKY and not (
        case.inherited or case.unconfirmed or is_machine_fault(case)
    )


def _urgency(cause: Cause) -> tuple[bool, bool, bool, int, str]:
    # One wrong kernel can fail dozens of test functions, which must not crowd out the rest.
    vague = cause.kind == "failure" and not cause.shared
    elsewhere = not in_applications(cause.cases)
    return cause.kind == "flaky", elsewhere, vague, -len(cause.members), cause.key


def _test_of(case_id: str, log: str = "") -> str:
    """The id of a case's test function, without the parameters that absl appends to its name."""
    function = function_of(scrub(case_id))
    owner, _, name = function.rpartition("::")
    if "::" not in owner:
        return function
    if frames := [frame for frame in _FRAME.findall(log) if name.startswith(frame)]:
        return f"{owner}::" + re.sub(r"_\d+$", "", max(frames, key=len))
    # With no traceback, guess: parameters are digits, follow a camel-case name, or have symbols.
    stem = re.match(r"test[A-Z][A-Za-z0-9]*|\w+?(?=_[^\W_]*\W)", name)
    return f"{owner}::{(stem[0] if stem else name).rstrip('0123456789_')}"


def _short(test: str) -> str:
    """Enough of the path to tell one model's test_benchmark.py from another's."""
    file, separator, name = test.partition("::")
    return "/".join(file.split("/")[-2:]) + separator + name
