"""Recognises the cases of a search of random inputs, which differ from run to run.

Each test function of a search says what it is with the marker `random_search(ROLE)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from harness.shared.ids import file_of, function_of

MARKER = "random_search"
PASSED = "*/passed-*.json"
"""In a run's folder: the files in which searches list the inputs that passed.
A replay finds copies of earlier runs' `NAME/` in `earlier/NAME/`."""

SearchRole = Literal["part", "screen", "finding", "comparison", "replay", "replayed"]
"""
part        It searches. Its parameters count from 1, and a longer search has more of them.
screen      A part that measures what programs cost.
finding     An input that was found to fail. It is a case only for as long as it fails.
comparison  An upgrade adds it, with the parameter `all`, once both stacks have run a screen.
replay      Added in the same way, to try again the inputs that passed in earlier runs.
replayed    One of those that fails now.
"""


@dataclass(frozen=True)
class Searches:
    roles: Mapping[str, SearchRole]
    """By the id of each marked function."""

    def role(self, case_id: str) -> SearchRole | None:
        """None for any case that is not a search's."""
        return self.roles.get(function_of(case_id))

    def is_finding(self, case_id: str) -> bool:
        return self.role(case_id) == "finding"

    def follows_a_search(self, case_id: str) -> bool:
        """Whether it is a case that a search has led to, and not a part of one."""
        return self.role(case_id) in ("finding", "comparison", "replay", "replayed")

    def may_be_absent(self, case_id: str) -> bool:
        """Whether a run can lack it without having lost a test."""
        number = case_id.partition("[")[2].removesuffix("]")
        is_later_part = bool(self.role(case_id)) and number.isdigit() and number != "1"
        return is_later_part or self.follows_a_search(case_id)

    def case_beside(self, case_id: str, role: SearchRole) -> str:
        """The id of the `comparison` or the `replay` in a case's file, or '' if it has none."""
        own = (name for name in self.roles if file_of(name) == file_of(case_id))
        return next((f"{name}[all]" for name in own if self.roles[name] == role), "")
