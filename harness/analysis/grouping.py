"""Groups failures by their error, for every report, for retries and for known failures.

causes.py starts from the same signature, and divides the groups whose error is too vague.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, TypeVar

from harness.shared.signature import IN_APPLICATIONS, signature


class _HasMessage(Protocol):
    @property
    def message(self) -> str: ...


F = TypeVar("F", bound=_HasMessage)


def group_by_error(failures: Iterable[F]) -> dict[str, list[F]]:
    """The failures that share each signature, with the largest group first.

    Before those come the findings that the project's applications could meet.
    """
    groups = defaultdict(list)
    for failure in failures:
        groups[signature(failure.message)].append(failure)
    return dict(sorted(groups.items(), key=lambda g: (not in_applications(g[1]), -len(g[1]))))


def in_applications(failures: Iterable[_HasMessage]) -> bool:
    return any(IN_APPLICATIONS in failure.message for failure in failures)
