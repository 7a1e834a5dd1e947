"""Recognises the cases of suites that search random inputs, which differ from run to run."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.config.values import Table, Text
from harness.shared.ids import matches


@dataclass(frozen=True)
class SearchConfig(Table):
    """Patterns for the ids of a suite that searches random inputs for faults."""

    parts: Text
    """The tests that search. A longer search has more of them."""
    first_parts: Text
    findings: Text
    """The inputs that were found to fail. Each is a case only for as long as it fails."""
    screens: Text = ""
    """The parts that measure what programs cost."""
    comparison: Text = ""
    """The id of the test that an upgrade adds once both stacks have run a screen."""
    passed: Text = ""
    """A glob for the files, in a run's folder, that list the inputs that passed."""
    replay: Text = ""
    """The id of the test that tries those again. It finds earlier runs' files in `earlier/`."""
    replayed: Text = ""
    """The cases that it adds for those that now fail."""


@dataclass(frozen=True)
class Searches:
    """The `search` tables of all suites."""

    tables: Sequence[SearchConfig]

    def finding_pattern(self, case_id: str) -> str:
        """The pattern of findings that matches the id, or '' if the case is no finding."""
        return next((s.findings for s in self.tables if matches(case_id, s.findings)), "")

    def is_random(self, case_id: str) -> bool:
        """Whether it is a finding or a part of a search, whose inputs are new in each run."""
        patterns = (p for s in self.tables for p in (s.parts, s.findings, s.replay, s.replayed))
        return any(matches(case_id, pattern) for pattern in patterns if pattern)

    def follows_a_search(self, case_id: str) -> bool:
        """Whether it is a case that a search has led to, and not a part of one."""
        patterns = (
            p for s in self.tables for p in (s.findings, s.comparison, s.replay, s.replayed)
        )
        return any(matches(case_id, pattern) for pattern in patterns if pattern)

    def comparison_after(self, case_id: str) -> str:
        """The id of the test that compares what this case measured on two stacks, or ''."""
        return next((s.comparison for s in self.tables if matches(case_id, s.screens)), "")

    def may_be_absent(self, case_id: str) -> bool:
        """Whether a run can lack it without having lost a test."""
        first = any(matches(case_id, search.first_parts) for search in self.tables)
        return self.is_random(case_id) and not first
