"""Adds a run's failures to the known-failures file and prunes it, keeping comments and layout."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from harness.analysis.errors import bound_for
from harness.analysis.known import (
    FORMAT,
    KnownFailure,
    KnownFailures,
    first_line,
    program_in,
    read_entries,
)
from harness.results.run import FAILING, Case, Run
from harness.shared.ids import PatternIndex, file_of, function_of, within
from harness.util.files import locked, read_text, write_text
from harness.util.text import name_of, printable

_UNWRITABLE = re.compile(r"[\ud800-\udfff]")
"""What Python makes of a byte that is not UTF-8, and TOML cannot hold."""
_NEW_FILE = f"""\
# Failures that do not fail a run. In `tests`, only * is a wildcard. A test that fails with an
# error other than `error`, or by more than `max_difference`, is a new failure. `run = false` keeps
# a test from running at all.
format = {FORMAT}
"""


@dataclass(frozen=True)
class AddedEntry:
    error: str
    patterns: list[str]
    count: int
    max_difference: float | None
    programs: list[str]
    flaky: bool


def add(run: Run, file: Path, reason: str, ticket: str) -> list[AddedEntry]:
    """Write an entry for each error and size of mismatch among the run's new failures."""
    with _editing(file) as (document, entries):
        known = KnownFailures(entries, run.stack)
        failing = (case for case in run.cases if case.outcome in FAILING)
        by_error = defaultdict(list)
        for case in failing:
            for message in (case.message, *case.other_errors):
                if not known.expecting(case.id, message):
                    error = replace(case, message=message.strip() or case.outcome)
                    by_error[first_line(error.message), case.rate is not None].append(error)
        siblings = Counter(function_of(case.id) for case in run.cases)
        groups = [
            AddedEntry(
                error,
                _patterns(cases, siblings, run),
                len(cases),
                bound,
                _programs(cases),
                flaky,
            )
            for (error, flaky), same in sorted(
                by_error.items(), key=lambda pair: (-len(pair[1]), pair[0])
            )
            for bound, cases in _by_bound(same).items()
        ]
        for group in groups:
            table = tomlkit.table()
            table.update(
                error=group.error,
                exact=True,
                **({"flaky": True} if group.flaky else {}),
                **(
                    {} if group.max_difference is None else {"max_difference": group.max_difference}
                ),
                **({"programs": _array(group.programs)} if group.programs else {}),
                reason=printable(reason or f"Not yet reviewed; first seen in run {run.id}"),
                **({"ticket": printable(ticket)} if ticket else {}),
                backend=run.stack.backend,
                versions=tomlkit.inline_table(),
                tests=_array(group.patterns),
            )
            # JAX's test ids are positional, so they mean the same only within one release.
            if jax := run.stack.packages.get("jax"):
                table["versions"]["jax"] = f"=={jax.partition('+')[0]}"
            _tables(document).append(table)
    return groups


def _programs(cases: list[Case]) -> list[str]:
    """The shrunk programs of findings. None if a case has none, or the entry would not cover it."""
    programs = {program_in(case.message) for case in cases}
    return [] if "" in programs else sorted(programs)


def _by_bound(cases: list[Case]) -> dict[float | None, list[Case]]:
    """One test that is far off must not widen the bound for the others."""
    groups = defaultdict(list)
    for case in cases:
        groups[bound_for(case.message)].append(case)
    return groups


def prune(run: Run, file: Path) -> tuple[list[str], list[str]]:
    """Drop the patterns whose tests all passed. Returns those, and a reason for each that stays."""
    dropped, staying = [], []
    with _editing(file) as (document, entries):
        index = PatternIndex((test, test) for entry in entries for test in entry.tests)
        outcomes = defaultdict(set)
        sized = set()
        for case in run.cases:
            for pattern in index.find(case.id):
                outcomes[pattern].add(case.outcome)
                if _sized(case.id, run) and not _sized(pattern, run):
                    sized.add(pattern)
            if case.outcome == "passed":  # so its file imports again
                outcomes[file_of(case.id)].add("passed")
        for name in run.clean_exits(whole_suites=True):
            outcomes[name].add("passed")
        for position, entry in reversed(list(enumerate(entries))):
            if not entry.applies_to(run.stack):
                continue
            passing = [test for test in entry.tests if outcomes[test] - {"skipped"} == {"passed"}]
            doubts = {test: _doubt(test, entry, run, test in sized) for test in passing}
            staying += [f"{test}: {doubt}" for test, doubt in doubts.items() if doubt]
            gone = {test for test, doubt in doubts.items() if not doubt}
            dropped += sorted(gone)
            if gone == set(entry.tests):
                del _tables(document)[position]
            elif gone:
                table = _tables(document)[position]
                tests = table[_spelling(table, "tests")]
                for place in reversed(range(len(tests))):
                    if entry.tests[place] in gone:
                        del tests[place]
    return dropped, staying


def _doubt(pattern: str, entry: KnownFailure, run: Run, any_size: bool) -> str:
    """Why this run is not enough to drop the pattern, or ''."""
    if entry.flaky:
        return "it fails only sometimes"
    if entry.backend != [run.stack.backend]:
        return "its entry covers other backends too"
    if any_size:
        return "it covers other model sizes too"
    if "*" in pattern and not _whole(pattern.partition("*")[0], run):
        return "the run did not take every test that it can match"
    return ""


def _whole(start: str, run: Run) -> bool:
    """Whether the run took every test whose id begins so."""
    return not (run.request.filters or run.stopped) and any(within(start, s) for s in run.scopes)


def _sized(text: str, run: Run) -> bool:
    """Whether an id or pattern holds the run's model size, so that other sizes have other ids."""
    return bool(run.size) and run.size in re.split(r"[][*-]", text)[1:]


def _patterns(cases: list[Case], siblings: Counter[str], run: Run) -> list[str]:
    """The ids, with `test[*]` for a function whose every parameter failed this way.

    A generated program stands for every seed, since each run has others.
    """
    # A run of an earlier release has no roles, and shows its findings only by their programs.
    found = {c.id for c in cases if run.searches.is_finding(c.id) or program_in(c.message)}
    findings = {f"{function_of(name)}[*]" for name in found}
    cases = [case for case in cases if case.id not in found]
    failed = Counter(map(function_of, {case.id for case in cases}))
    whole = {name for name, count in failed.items() if count == siblings[name] > 1}
    sized = {function_of(case.id) for case in cases if _sized(case.id, run)}
    whole = {name for name in whole - sized if _whole(name, run)}
    single = {case.id for case in cases if function_of(case.id) not in whole}
    return sorted([*findings, *single, *(f"{name}[*]" for name in whole)])


def _array(values: list[str]) -> Any:
    values = [_UNWRITABLE.sub("*", value) for value in values]
    # Parsing is linear, where appending to a tomlkit array is quadratic.
    return tomlkit.array(
        "[\n" + "".join(f"    {tomlkit.item(v).as_string()},\n" for v in values) + "]"
    )


def _spelling(table: Any, key: str) -> str:
    return next((given for given in table if name_of(given) == key), key)


def _tables(document: Any) -> Any:
    """The file's [[failure]] tables, however they were spelt."""
    key = _spelling(document, "failure")
    if not isinstance(document.get(key), tomlkit.items.AoT):
        old = document.pop(key, [])
        tables = tomlkit.aot()
        for entry in old if isinstance(old, list) else [old]:
            tables.append(entry.unwrap())
        document[key] = tables
    return document[key]


@contextmanager
def _editing(file: Path) -> Iterator[tuple[tomlkit.TOMLDocument, list[KnownFailure]]]:
    with locked(file):
        entries = read_entries(file)
        before = read_text(file).rstrip("\n") + "\n" if file.exists() else _NEW_FILE
        document = tomlkit.parse(before)
        yield document, entries
        if (after := tomlkit.dumps(document)) != before:
            write_text(file, after)
