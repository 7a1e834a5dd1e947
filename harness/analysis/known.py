"""Known failures: reading the reviewed files, and matching a failure against them."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion
from pydantic import AfterValidator, Field, StrictBool

from harness.analysis.errors import is_within, mismatch_in
from harness.config.settings import BUNDLED, Config
from harness.config.values import ListOf, Name, Table, Text, load_written
from harness.results.run import Case
from harness.shared.fingerprint import Fingerprint
from harness.shared.ids import PatternIndex, matches
from harness.shared.signature import headline, join_numbers, normalise, signature
from harness.util.credentials import scrub
from harness.util.errors import InputError, suggest
from harness.util.files import read_toml
from harness.util.text import name_of, printable
from harness.util.validation import check_format

FORMAT = 1
_PROGRAM = re.compile(r"^Shrunk program: (.*\S)", re.M)


def _version_range(text: str) -> str:
    text = f"=={text}" if text[:1].isdigit() else text
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError('must be a version range such as ">=0.4.26,<0.5"') from None
    return text


VersionRange = Annotated[Text, AfterValidator(_version_range)]


@dataclass(frozen=True)
class KnownFailure(Table):
    tests: ListOf[Text]
    reason: Text
    error: Text = ""
    backend: ListOf[Name] = field(default_factory=list)
    versions: dict[Text, VersionRange] = field(default_factory=dict)
    ticket: Text = ""
    run: StrictBool = True
    exact: StrictBool = False
    """`error` is the error's whole first line, and not some text in it."""
    flaky: StrictBool = False
    """Its tests fail only sometimes, so a pass does not outdate it."""
    max_difference: Annotated[float, Field(strict=True, ge=0, allow_inf_nan=True)] | None = None
    programs: ListOf[Text] = field(default_factory=list)
    """Patterns for the shrunk program of a finding. Without any, every program is excused."""

    def lists_program_in(self, message: str) -> bool:
        program = program_in(message)
        return not self.programs or any(matches(program, p) for p in self.programs if program)

    def applies_to(self, stack: Fingerprint) -> bool:
        if self.backend and stack.backend not in self.backend:
            return False
        for package, wanted in self.versions.items():
            version = stack.packages.get(canonicalize_name(package))
            try:
                if not version or not SpecifierSet(wanted).contains(version, prereleases=True):
                    return False
            except InvalidVersion:
                return False
        return True

    @property
    def label(self) -> str:
        return f"{self.reason} ({self.ticket})" if self.ticket else self.reason


class _Bundled(KnownFailure):
    """An entry that ships with the suites, which is not the user's to prune."""


@dataclass(frozen=True)
class _KnownFailuresFile(Table):
    format: int = FORMAT
    failure: ListOf[KnownFailure] = field(default_factory=list)


def program_in(message: str) -> str:
    """The shrunk program that a finding's message names, or ''."""
    return found[1] if (found := _PROGRAM.search(message)) else ""


def read_entries(file: Path) -> list[KnownFailure]:
    """A file's entries, or none if it is absent. Raises InputError for a wrong one."""
    if not file.exists():
        return []
    data = read_toml(file)
    given = {name_of(key): value for key, value in data.items()}
    check_format({"format": FORMAT} | given, FORMAT, file, f"Start it with `format = {FORMAT}`.")
    entries = load_written(_KnownFailuresFile, data, file).failure
    for number, entry in enumerate(entries, 1):
        where = f"{file}: failure[{number}]"
        if not entry.tests or not all(entry.tests):
            raise InputError(f"{where}.tests is empty. Give case ids; `*` is a wildcard.")
        if entry.run and not entry.error:
            raise InputError(
                f"{where}.error is missing. Give text from the expected error, so that a "
                "different one is a new failure, or set `run = false`."
            )
    return entries


def all_entries(config: Config) -> list[KnownFailure]:
    """The user's entries, then those that ship with the bundled suites."""
    bundled = read_entries(BUNDLED / "suites" / "known-failures.toml")
    own = read_entries(config.known_failures)
    for number, entry in enumerate(own, 1):
        for name in entry.backend:
            check_backend_name(name, config, f"{config.known_failures}: failure[{number}].backend")
    return [*own, *(_Bundled(**vars(entry)) for entry in bundled)]


def check_backend_name(name: str, config: Config, where: str) -> None:
    """Raise InputError if it looks like a slip. A plugin that `auto` finds may have any name."""
    names = config.backend_names[1:]
    if name not in (*names, "tpu") and difflib.get_close_matches(name, [*names, "auto"]):
        raise InputError(
            f"{where} cannot be '{name}'. {suggest(name, names)} "
            f"If that is a plugin's name, define [backends.{name}]."
        )


class KnownFailures:
    """The entries that apply to one stack."""

    def __init__(self, entries: Sequence[KnownFailure], stack: Fingerprint) -> None:
        entries = [entry for entry in entries if entry.applies_to(stack)]
        errors = [(entry, _pattern_of(entry.error)) for entry in entries]
        self._index = PatternIndex((test, pair) for pair in errors for test in pair[0].tests)
        self.never_run = [test for entry in entries if not entry.run for test in entry.tests]

    def listing(self, case_id: str) -> list[KnownFailure]:
        """The entries whose patterns match the id."""
        return [entry for entry, _ in self._index.find(case_id)]

    def prunable(self, case_id: str) -> bool:
        return any(not (isinstance(e, _Bundled) or e.flaky) for e in self.listing(case_id))

    def is_unreviewed(self, case_id: str, message: str | None) -> bool:
        """Whether only bundled entries excuse this error; or with None, stop the case running."""
        if message is None:
            entries = self.listing(case_id)
        else:
            entries = list(self._with_this_error(case_id, message))
            entries = [entry for entry in entries if is_within(message, entry.max_difference)]
        return bool(entries) and all(isinstance(entry, _Bundled) for entry in entries)

    def forbidding(self, case_id: str) -> KnownFailure | None:
        """The entry that keeps the case from running, if there is one."""
        if not self.never_run:
            return None
        return next((entry for entry in self.listing(case_id) if not entry.run), None)

    def expecting(self, case_id: str, message: str) -> KnownFailure | None:
        """The entry that excuses this error of this case, if there is one."""
        entries = self._with_this_error(case_id, message)
        return next((entry for entry in entries if is_within(message, entry.max_difference)), None)

    def why_not(self, case_id: str, message: str) -> str:
        """Why the entries that list a case do not excuse this error; '' if none lists it."""
        if entry := next(self._with_this_error(case_id, message), None):
            size = mismatch_in(message)
            found = "no difference is stated" if size is None else f"this one is {size:g}"
            return (
                f"Its known failure allows a difference of {entry.max_difference:g}, and {found}."
            )
        if any(self._with_this_error(case_id, message, any_program=True)):
            return "The known failures of this kind list other programs."
        listed = [entry for entry in self.listing(case_id) if not entry.programs]
        return f"Its known failure expects another error: {listed[0].error}" if listed else ""

    def unbounded(self, cases: Iterable[Case]) -> list[Case]:
        """The wrong values that a user's entry excuses however wrong they become."""
        return [
            case
            for case in cases
            if case.outcome == "known-failure"
            and mismatch_in(case.message) is not None
            and (entry := self.expecting(case.id, case.message))
            and entry.max_difference is None
            and not isinstance(entry, _Bundled)
        ]

    def _with_this_error(
        self, case_id: str, message: str, any_program: bool = False
    ) -> Iterator[KnownFailure]:
        for entry, pattern in self._index.find(case_id):
            if not (any_program or entry.lists_program_in(message)):
                continue
            if entry.exact:
                if first_line(message) in (entry.error, first_line(entry.error)):
                    yield entry
            elif entry.error and (
                entry.error in message
                or entry.error == signature(message)
                or (pattern and pattern in join_numbers(normalise(message)))
            ):
                yield entry


def first_line(message: str) -> str:
    """An error's whole first line, with placeholders for what varies, and safe to write as TOML."""
    return join_numbers(normalise(printable(headline(message))))


def _pattern_of(error: str) -> str:
    """The error with placeholders for what varies; '' if nothing else is left to match by."""
    pattern = join_numbers(normalise(scrub(error)))
    return pattern if re.search(r"\w", re.sub(r"<(n|dtype|path)>", "", pattern)) else ""
